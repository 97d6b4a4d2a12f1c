"""The shapes of each operator's outputs, from those of its inputs.

onnx's inference stops at the first size that the graph computes, and at ORT's own operators.
These rules may be loose where an estimate allows it. Fixes use edit/inference.py, which is not.
"""

import math
from collections.abc import Callable, Sequence
from itertools import zip_longest

from ortdoctor.memory.tensor import Call, Shape, Unknown

Rule = Callable[[Call], Sequence[Shape]]
RULES: dict[str, Rule] = {}

_BROADCASTING = """Add And BitShift BitwiseAnd BitwiseOr BitwiseXor Div Equal Greater
    GreaterOrEqual Less LessOrEqual Max Mean Min Mod Mul Or Pow PRelu Sub Sum Where Xor QLinearAdd
    QLinearMul QLinearWhere"""
_POINTWISE = """Abs Acos Acosh Asin Asinh Atan Atanh BatchNormalization BiasGelu BitwiseNot Ceil
    Celu Clip Cos Cosh Elu Erf Exp FastGelu Floor Gelu HardSigmoid HardSwish LeakyRelu Log Mish Neg
    Not QLinearLeakyRelu QLinearSigmoid QuickGelu Reciprocal Relu Round Selu Shrink Sigmoid Sign Sin
    Sinh Softplus Softsign Sqrt Swish Tan Tanh ThresholdedRelu"""
_SAME_SHAPE = """Bernoulli BiasAdd BiasSoftmax Cast CastLike CumSum DequantizeLinear Dropout
    DynamicQuantizeLinear EyeLike GroupNorm GroupNormalization Hardmax Identity
    InstanceNormalization IsInf IsNaN LayerNormalization LogSoftmax LpNormalization LRN
    MeanVarianceNormalization MoE QLinearSoftmax QMoE QuantizeLinear RandomNormalLike
    RandomUniformLike ReverseSequence RMSNormalization RotaryEmbedding Scatter ScatterElements
    ScatterND SimplifiedLayerNormalization Softmax TensorScatter Trilu"""
_REDUCTIONS = "L1 L2 LogSum LogSumExp Max Mean Min Prod Sum SumSquare"


def _rule(op_types: str) -> Callable[[Rule], Rule]:
    """The outputs for which a rule gives no shape are taken to be scalars."""

    def register(rule: Rule) -> Rule:
        RULES.update(dict.fromkeys(op_types.split(), rule))
        return rule

    return register


def _broadcast(*shapes: Shape) -> Shape:
    axes = zip_longest(*map(reversed, shapes), fillvalue=1)
    return tuple(max(sizes) if all(sizes) else 0 for sizes in axes)[::-1]


def _with(shape: Shape, axis: int, *sizes: int) -> Shape:
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


_rule(f"{_SAME_SHAPE} {_POINTWISE}")(lambda call: [call.shape()])
_rule(_BROADCASTING)(lambda c: [_broadcast(*(t.shape for t in c.operands if t))])
_rule("Size")(lambda _: [()])
_rule("Shape")(lambda c: [(len(c.shape()[c.get("start", 0) : c.get("end")]),)])
_rule("ConstantOfShape")(lambda call: [call.numbers(0)])
_rule("RandomNormal RandomUniform")(lambda call: [tuple(call.get("shape"))])
_rule("Expand")(lambda call: [_broadcast(call.shape(), call.numbers(1))])
_rule("Tile")(lambda c: [tuple(a * b for a, b in zip(c.shape(), c.numbers(1), strict=True))])
_rule("GatherElements")(lambda call: [call.shape(1)])
_rule("Gather")(lambda call: [_with(call.shape(), call.axis(0), *call.shape(1))])
_rule("TopK")(lambda c: [_with(c.shape(), c.axis(-1), c.get("k") or c.numbers(1)[0])] * 2)
_rule("GridSample")(lambda call: [(*call.shape()[:2], *call.shape(1)[1:-1])])
_rule("MatMulNBits MatMulBnb4")(lambda call: [(*call.shape()[:-1], call.get("N"))])
_rule("EmbedLayerNormalization")(lambda call: [(*call.shape(), call.shape(2)[-1])])
_rule("BiasSplitGelu")(lambda call: [(*call.shape()[:-1], call.shape()[-1] // 2)])
_rule("SkipLayerNormalization SkipSimplifiedLayerNormalization")(
    lambda call: [call.shape(), (), (), call.shape()]
)
_rule("GlobalAveragePool GlobalMaxPool GlobalLpPool QLinearGlobalAveragePool")(
    lambda call: [(*call.shape()[:2], *[1] * len(call.shape()[2:]))]
)


@_rule("Reshape")
def _reshape(call: Call) -> list[Shape]:
    old, copies = call.shape(), not call.get("allowzero")
    new = [old[i] if n == 0 and copies else n for i, n in enumerate(call.numbers(1, "shape"))]
    if -1 in new:
        new[new.index(-1)] = math.prod(old) // max(1, -math.prod(new))
    return [tuple(new)]


@_rule("Flatten")
def _flatten(call: Call) -> list[Shape]:
    shape, axis = call.shape(), call.get("axis", 1)
    return [(math.prod(shape[:axis]), math.prod(shape[axis:]))]


@_rule("Squeeze")
def _squeeze(call: Call) -> list[Shape]:
    shape = call.shape()
    axes = {axis % len(shape) for axis in call.numbers(1, "axes")}
    return [tuple(n for i, n in enumerate(shape) if (i not in axes if axes else n != 1))]


@_rule("Unsqueeze")
def _unsqueeze(call: Call) -> list[Shape]:
    axes, sizes = call.numbers(1, "axes"), iter(call.shape())
    rank = len(call.shape()) + len(axes)
    new = {axis % rank for axis in axes}
    return [tuple(1 if axis in new else next(sizes, 1) for axis in range(rank))]


@_rule("Transpose")
def _transpose(call: Call) -> list[Shape]:
    shape = call.shape()
    return [tuple(shape[axis] for axis in call.get("perm", ())) or shape[::-1]]


@_rule("Concat QLinearConcat")
def _concat(call: Call) -> list[Shape]:
    parts = call.operands if call.node.op_type == "Concat" else call.operands[2::3]
    shapes = [part.shape for part in parts if part]
    widest = max(shapes, key=math.prod)
    axis = call.get("axis", 1) % len(widest)
    return [_with(widest, axis, sum(shape[axis] for shape in shapes if len(shape) > axis))]


@_rule("Split")
def _split(call: Call) -> list[Shape]:
    shape, axis, count = call.shape(), call.axis(0), len(call.node.outputs)
    each = -(-shape[axis] // count)
    sizes = call.numbers(1, "split") or [min(each, shape[axis] - i * each) for i in range(count)]
    return [_with(shape, axis, size) for size in sizes]


def slices_of(call: Call) -> tuple[slice, ...]:
    starts, ends = call.numbers(1, "starts"), call.numbers(2, "ends")
    axes, steps = call.numbers(3, "axes") or range(len(starts)), call.numbers(4)
    slices = [slice(None)] * len(call.shape())
    for axis, start, end, step in zip(axes, starts, ends, steps or [1] * len(starts), strict=True):
        slices[axis] = slice(start, end, step)
    return tuple(slices)


@_rule("Slice")
def _slice(call: Call) -> list[Shape]:
    return [tuple(len(range(n)[cut]) for n, cut in zip(call.shape(), slices_of(call), strict=True))]


@_rule("GatherND")
def _gather_nd(call: Call) -> list[Shape]:
    indices = call.shape(1)
    return [(*indices[:-1], *call.shape()[call.get("batch_dims", 0) + indices[-1] :])]


@_rule("GatherBlockQuantized")
def _gather_blocks(call: Call) -> list[Shape]:
    table = call.operand(0)
    packed = 8 // call.get("bits", 4) if table.dtype == "uint8" else 1
    shape = _with(table.shape, call.get("gather_axis", 0) % len(table.shape), *call.shape(1))
    return [(*shape[:-1], shape[-1] * packed)]


@_rule("OneHot")
def _one_hot(call: Call) -> list[Shape]:
    shape = call.shape()
    axis = call.get("axis", -1) % (len(shape) + 1)
    return [(*shape[:axis], int(call.numbers(1)[0]), *shape[axis:])]


@_rule("Range")
def _range(call: Call) -> list[Shape]:
    start, limit, delta = (call.numbers(position)[0] for position in range(3))
    return [(max(0, math.ceil((limit - start) / delta)),)]


@_rule("Pad")
def _pad(call: Call) -> list[Shape]:
    sizes, pads = list(call.shape()), call.numbers(1, "pads")
    for index, axis in enumerate(call.numbers(3) or range(len(sizes))):
        sizes[axis] += pads[index] + pads[index + len(pads) // 2]
    return [tuple(sizes)]


@_rule("Resize Upsample")
def _resize(call: Call) -> list[Shape]:
    sizes, wanted = list(call.shape()), call.numbers(3)
    scales = () if wanted else call.numbers(2 if len(call.operands) > 2 else 1, "scales")
    for index, axis in enumerate(call.get("axes", range(len(sizes)))):
        sizes[axis] = wanted[index] if wanted else int(sizes[axis] * scales[index])
    return [tuple(sizes)]


@_rule("DepthToSpace SpaceToDepth")
def _blocks(call: Call) -> list[Shape]:
    (batch, channels, height, width), side = call.shape(), call.get("blocksize")
    if call.node.op_type == "DepthToSpace":
        return [(batch, channels // side**2, height * side, width * side)]
    return [(batch, channels * side**2, height // side, width // side)]


@_rule(" ".join(["ArgMax ArgMin", *(f"Reduce{name}" for name in _REDUCTIONS.split())]))
def _reduce(call: Call) -> list[Shape]:
    shape = call.shape()
    given = [call.axis(0)] if call.node.op_type.startswith("Arg") else call.numbers(1, "axes")
    if not given and call.get("noop_with_empty_axes"):
        return [shape]
    axes = {axis % len(shape) for axis in given} or range(len(shape))
    if call.get("keepdims", 1):
        return [tuple(1 if axis in axes else n for axis, n in enumerate(shape))]
    return [tuple(n for axis, n in enumerate(shape) if axis not in axes)]


@_rule(
    """MatMul MatMulInteger MatMulIntegerToFloat DynamicQuantizeMatMul FusedMatMul QLinearMatMul
    Gemm FusedGemm QGemm"""
)
def _product(call: Call) -> list[Shape]:
    a, b = call.shape(), call.shape(3 if call.node.op_type.startswith("Q") else 1)
    rows = a[-1:] if call.get("transA") else a[-2:-1]
    columns = b[-2:-1] if call.get("transB") else b[1:][-1:]
    return [(*_broadcast(a[:-2], b[:-2]), *rows, *columns)]


@_rule("Einsum")
def _einsum(call: Call) -> list[Shape]:
    terms, arrow, result = call.get("equation").replace(" ", "").replace("...", ".").partition("->")
    sizes: dict[str, Shape] = {}
    for position, term in enumerate(terms.split(",")):
        shape, width = call.shape(position), len(call.shape(position)) - len(term) + 1
        for letter in term:
            count = width if letter == "." else 1
            sizes[letter], shape = _broadcast(sizes.get(letter, ()), shape[:count]), shape[count:]
    kept = result if arrow else sorted(s for s in sizes if s == "." or terms.count(s) == 1)
    return [tuple(size for letter in kept for size in sizes[letter])]


def _windows(call: Call, kernel: Sequence[int], *, transposed: bool = False) -> Shape:
    rank, sizes = len(kernel), []
    pads, mode = call.get("pads", [0] * 2 * rank), call.get("auto_pad", "")
    for axis, size in enumerate(call.shape()[2:]):
        stride = call.get("strides", [1] * rank)[axis]
        reach = (kernel[axis] - 1) * call.get("dilations", [1] * rank)[axis] + 1
        reach -= pads[axis] + pads[axis + rank]
        if mode.startswith("SAME"):
            sizes.append(size * stride if transposed else -(-size // stride))
        elif transposed:
            sizes.append((size - 1) * stride + reach + call.get("output_padding", [0] * rank)[axis])
        else:
            sizes.append((size - reach + (stride - 1) * call.get("ceil_mode", 0)) // stride + 1)
    return tuple(sizes)


@_rule("Conv ConvInteger FusedConv QLinearConv DeformConv")
def _conv(call: Call) -> list[Shape]:
    weight = call.shape(3 if call.node.op_type == "QLinearConv" else 1)
    return [(call.shape()[0], weight[0], *_windows(call, weight[2:]))]


@_rule("ConvTranspose")
def _conv_transpose(call: Call) -> list[Shape]:
    weight = call.shape(1)
    sizes = call.get("output_shape") or _windows(call, weight[2:], transposed=True)
    return [(call.shape()[0], weight[1] * call.get("group", 1), *sizes[2 - len(weight) :])]


@_rule("MaxPool AveragePool LpPool QLinearAveragePool")
def _pool(call: Call) -> list[Shape]:
    return [(*call.shape()[:2], *_windows(call, call.get("kernel_shape")))] * 2


@_rule("RoiAlign")
def _roi_align(call: Call) -> list[Shape]:
    height, width = call.get("output_height", 1), call.get("output_width", 1)
    return [(call.shape(1)[0], call.shape()[1], height, width)]


@_rule("LSTM GRU RNN DynamicQuantizeLSTM")
def _recurrent(call: Call) -> list[Shape]:
    steps, batch = call.shape()[:2]
    state = (call.shape(1)[0], batch, call.get("hidden_size") or call.shape(2)[-1])
    return [(steps, *state), state, state]


@_rule("STFT")
def _stft(call: Call) -> list[Shape]:
    batch, length = call.shape()[:2]
    frame = call.shape(2)[0] if call.has(2) else call.numbers(3)[0]
    bins = frame // 2 + 1 if call.get("onesided", 1) else frame
    return [(batch, (length - frame) // call.numbers(1)[0] + 1, bins, 2)]


@_rule("GroupQueryAttention")
def _grouped_attention(call: Call) -> list[Shape]:
    (batch, tokens, width), heads, shared = (
        call.shape(),
        *map(call.get, ("num_heads", "kv_num_heads")),
    )
    head = width // (heads if call.has(1) else heads + 2 * shared)
    cache = (batch, shared, tokens + (call.shape(3)[2] if call.has(3) else 0), head)
    return [(batch, tokens, heads * head), cache, cache]


@_rule("Attention QAttention MultiHeadAttention")
def _attention(call: Call) -> list[Shape]:
    query, op_type = call.shape(), call.node.op_type
    if call.node.domain and op_type != "MultiHeadAttention":  # It has the projection inside.
        width = call.get("qkv_hidden_sizes", [call.shape(1)[1] // 3])[-1]
        heads, past = call.get("num_heads"), 8 if op_type == "QAttention" else 4
        total = query[1] + (call.shape(past)[3] if call.has(past) else 0)
        return [(*query[:2], width), (2, query[0], heads, total, width // heads)]
    if not call.has(1):
        raise Unknown
    key, past = call.shape(1), 6 if call.node.domain else 4
    heads = key[1] if len(key) == 4 else call.get("kv_num_heads") or call.get("num_heads")
    total = key[-2] + (call.shape(past)[2] if call.has(past) else 0)
    widths = [one[-1] if len(one) == 4 else one[-1] // heads for one in (key, call.shape(2))]
    output = (*query[:-1], query[-1] // widths[0] * widths[1])
    return [output, *((key[0], heads, total, width) for width in widths)]
