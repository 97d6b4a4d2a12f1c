"""A pattern for each operator that has an opset adapter. Their names start with `opset_`."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from onnx import TensorProto, helper

from ortdoctor.edit.opset.convert import NEWEST_OPSET, OLDEST_OPSET
from ortdoctor.edit.opset.operands import REDUCTIONS
from tools.fuzz.building import GraphBuilder, Size, pattern


def _since(
    first: int = OLDEST_OPSET, last: int = NEWEST_OPSET
) -> Callable[[Callable[[GraphBuilder], str]], None]:
    return pattern("opset", opsets=range(first, last + 1))


def _data(g: GraphBuilder, rank: int = 3) -> str:
    labels = ("batch", "rows", "columns", "depth")[:rank]
    return g.tensor(*(label if g.chance(0.6) else g.random.choice([1, 4, 6]) for label in labels))


def _image(g: GraphBuilder) -> str:
    sides: list[Size] = [side if g.chance(0.7) else g.random.randint(2, 7) for side in "hw"]
    return g.tensor("batch", 4, *sides)


def _operand(g: GraphBuilder, values: ArrayLike, dtype: DTypeLike = np.int64) -> str:
    """A constant, or the same values computed so that nothing can fold them."""
    constant = g.constant(np.asarray(values, dtype))
    if g.chance(0.7):
        return constant
    flag = g.op("Cast", g.input(dtype=bool), to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))
    return g.op("Add", constant, g.op("Sub", flag, flag))


def _axis(g: GraphBuilder, rank: int = 3) -> int:
    return g.random.randrange(-rank if g.opset >= 11 else 0, rank)


def _axes(g: GraphBuilder, least: int = 1, rank: int = 3) -> list[int]:
    chosen = g.random.sample(range(rank), g.random.randint(least, 2))
    return [axis - rank if g.opset >= 11 and g.chance(0.4) else axis for axis in chosen]


def _some(g: GraphBuilder, **choices: tuple[int, list[Any]]) -> dict[str, Any]:
    """Each attribute comes with its first opset and its values, and may be left out."""
    return {
        name: g.random.choice(values)
        for name, (first, values) in choices.items()
        if g.opset >= first and g.chance(0.6)
    }


@_since()
def opset_softmax(g: GraphBuilder) -> str:
    op_type = g.random.choice(["Softmax", "LogSoftmax", "Hardmax"])
    return g.op(op_type, _data(g), **_some(g, axis=(1, [_axis(g)])))


@_since()
def opset_reduction(g: GraphBuilder) -> str:
    op_type, x = g.random.choice([*REDUCTIONS, "ReduceSum", "ReduceSum"]), _data(g)
    moved = 13 if op_type == "ReduceSum" else 18
    options = _some(g, keepdims=(1, [0, 1]), noop_with_empty_axes=(moved, [0, 1]))
    if g.opset < moved:
        return g.op(op_type, x, **options, **_some(g, axes=(1, [_axes(g)])))
    return g.op(op_type, x, _operand(g, _axes(g, 0)) if g.chance(0.8) else "", **options)


@_since()
def opset_squeeze(g: GraphBuilder) -> str:
    if g.opset < 13:
        axes = _axes(g)
        wide = g.op("Unsqueeze", _data(g, 3 - len(axes)), axes=axes)
        return g.op("Squeeze", wide, **_some(g, axes=(1, [axes])))
    axes = _axes(g, 0)
    wide = g.op("Unsqueeze", _data(g, 3 - len(axes)), _operand(g, axes))
    return g.op("Squeeze", wide, _operand(g, axes)) if g.chance(0.6) else wide


@_since(14)
def opset_reshape(g: GraphBuilder) -> str:
    x = _data(g)
    sizes = [g.op("Gather", g.op("Shape", x), g.ints(axis)) for axis in range(3)]
    if g.chance(0.6):
        g.random.shuffle(sizes)
    if g.chance(0.4):
        sizes[:2] = [g.op("Mul", *sizes[:2])]
    if g.chance(0.2):
        sizes[g.random.randrange(2)] = g.ints(-1)
    shape = g.op("Concat", *sizes, axis=0) if g.chance(0.9) else g.ints(2, 0, 3, 0)
    return g.op("Reshape", x, shape, allowzero=1)


@_since(15)
def opset_shape(g: GraphBuilder) -> str:
    places = list(range(-4, 5))
    return g.op("Shape", _data(g), **_some(g, start=(15, places), end=(15, places)))


@_since()
def opset_split(g: GraphBuilder) -> str:
    x, count, axis = _data(g), g.random.randint(2, 3), _axis(g)
    if g.chance(0.7):
        number = {"num_outputs": count} if g.opset >= 18 else {}
        parts = g.op_with_outputs(count, "Split", x, axis=axis, **number)
    elif g.opset >= 13:
        parts = g.op_with_outputs(3, "Split", x, _operand(g, [1, 0, 2]), axis=axis)
    else:
        parts = g.op_with_outputs(3, "Split", x, split=[1, 0, 2], axis=axis)
    return g.random.choice(parts)


@_since()
def opset_pad(g: GraphBuilder) -> str:
    axes = _axes(g) if g.opset >= 18 and g.chance(0.6) else []
    pads = [g.random.randint(-1, 2) for _ in range(2 * len(axes) or 6)]
    mode = g.random.choice(["constant", "edge", "reflect", "wrap" if g.opset >= 19 else "constant"])
    if g.opset < 11:
        return g.op("Pad", _data(g), pads=pads, mode=mode, **_some(g, value=(1, [0.1])))
    rest = [g.random.choice(["", _operand(g, 0.1, np.float32)]), *([g.ints(*axes)] if axes else [])]
    return g.op("Pad", _data(g), _operand(g, pads), *rest, mode=mode)


@_since()
def opset_slice(g: GraphBuilder) -> str:
    axes = _axes(g)
    starts, ends = ([g.random.choice([0, 1, 3, -1, -2, 2**63 - 1]) for _ in axes] for _ in "se")
    if g.opset < 10:
        return g.op("Slice", _data(g), starts=starts, ends=ends, axes=axes)
    steps = [g.random.choice([1, 1, 1, 2]) for _ in axes]
    operands = [starts, ends, axes, steps][: g.random.randint(2, 4)]
    return g.op("Slice", _data(g), *(_operand(g, values) for values in operands))


@_since()
def opset_top_k(g: GraphBuilder) -> str:
    k, options = g.random.randint(1, 2), _some(g, axis=(1, [_axis(g)]), largest=(11, [0, 1]))
    if g.opset < 10:
        return g.op_with_outputs(2, "TopK", _data(g), k=k, **options)[0]
    return g.op_with_outputs(2, "TopK", _data(g), _operand(g, [k]), **options)[0]


@_since()
def opset_clip(g: GraphBuilder) -> str:
    low, high = g.random.choice([(-1.0, 2.0), (2.0, -1.0), (1e-40, 1.0)])
    if g.opset < 11:
        return g.op("Clip", _data(g), **_some(g, min=(1, [low]), max=(1, [high])))
    dtype = np.int64 if g.opset >= 12 and g.chance(0.5) else np.float32
    bounds = [_operand(g, bound, dtype) if g.chance(0.7) else "" for bound in (low, high)]
    return g.op("Clip", g.input("batch", 4, dtype=dtype), *bounds)


@_since(8)
def opset_variadic(g: GraphBuilder) -> str:
    op_type = g.random.choice(["Min", "Max", "Sum", "Mean"])
    dtype = np.int64 if g.opset >= 12 and op_type in ("Min", "Max") else np.float32
    shapes: list[list[Size]] = [["batch", 4], [4], [4], []]
    count = g.random.randint(1, 3)
    return g.op(op_type, *(g.input(*g.random.choice(shapes), dtype=dtype) for _ in range(count)))


@_since(7, 9)
def opset_upsample(g: GraphBuilder) -> str:
    scales = [1.0, 1.0, *g.random.choices([1.0, 1.1, 2.0, 2.5], k=2)]
    mode = g.random.choice(["nearest", "linear"])
    if g.opset < 9:
        return g.op("Upsample", _image(g), scales=scales, mode=mode)
    return g.op("Upsample", _image(g), _operand(g, scales, np.float32), mode=mode)


def _scales(g: GraphBuilder) -> list[float]:
    return [1.0, 1.0, *g.random.choices([0.3, 0.5, 0.75, 1.0, 1.1, 2.0, 2.5], k=2)]


@_since(10, 10)
def opset_first_resize(g: GraphBuilder) -> str:
    mode = g.random.choice(["nearest", "nearest", "linear"])
    return g.op("Resize", _image(g), _operand(g, _scales(g), np.float32), mode=mode)


@_since(11)
def opset_resize(g: GraphBuilder) -> str:
    coordinates = ["asymmetric", "asymmetric", "align_corners", "pytorch_half_pixel"]
    options = _some(
        g,
        mode=(11, ["nearest", "linear", "cubic"]),
        nearest_mode=(11, ["floor", "ceil"]),
        coordinate_transformation_mode=(11, coordinates),
        axes=(18, [[2, 3], [3, 2], [-2, -1]]),
    )
    x, first = _image(g), 2 if "axes" in options else 0
    nothing = "" if g.opset >= 13 else g.constant(np.zeros(0, np.float32))
    if g.chance(0.6):
        return g.op("Resize", x, nothing, _operand(g, _scales(g)[first:], np.float32), **options)
    sizes = _operand(g, [g.random.randint(1, 9) for _ in "hw"])
    if not first:
        sizes = g.op("Concat", g.slice(g.op("Shape", x), 0, 2, 0), sizes, axis=0)
    return g.op("Resize", x, nothing, nothing, sizes, **options)


@_since(10)
def opset_average_pool(g: GraphBuilder) -> str:
    kernel = [g.random.randint(1, 4) for _ in "hw"]
    padding: dict[str, Any] = {"pads": [g.random.randrange(side) for side in kernel * 2]}
    if g.chance(0.4):
        padding = {"auto_pad": g.random.choice(["NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"])}
    strides = [g.random.randint(1, 3) for _ in "hw"]
    options = _some(g, ceil_mode=(10, [1]), count_include_pad=(7, [1]), dilations=(19, [[1, 1]]))
    x = _image(g)
    return g.op("AveragePool", x, kernel_shape=kernel, strides=strides, **padding, **options)


@_since()
def opset_dropout(g: GraphBuilder) -> str:
    ratio = [_operand(g, 0.3, np.float32)] if g.opset >= 12 else []
    return g.random.choice(g.op_with_outputs(2, "Dropout", _data(g), *ratio))


@_since(12)
def opset_pow(g: GraphBuilder) -> str:
    dtype = g.random.choice([np.int32, np.int64, np.float64])
    exponent = _operand(g, g.random.choice([2, 3, 0.1, 2**24 + 1]), dtype)
    return g.op("Pow", g.op("Sign", _data(g)) if g.chance(0.5) else _data(g), exponent)


@_since(12)
def opset_constant(g: GraphBuilder) -> str:
    value: dict[str, Any] = {"value_float": 1.5} if g.chance(0.5) else {"value_floats": [2.5]}
    return g.op("Mul", _data(g), g.op("Constant", **value))


@_since(11)
def opset_gemm(g: GraphBuilder) -> str:
    x, y = g.tensor("batch", "inner"), g.tensor("rows", "inner")
    return g.op("Gemm", x, y, transB=1, **_some(g, alpha=(1, [0.5]), beta=(1, [0.0, 2.0])))


@_since(10)
def opset_quantization(g: GraphBuilder) -> str:
    shape = [4] if g.opset >= 13 and g.chance(0.4) else []
    grid = [_operand(g, np.full(shape, 0.0625), np.float32)]
    options = _some(g, output_dtype=(21, [TensorProto.INT8]))
    if not options and g.chance(0.7):
        grid.append(g.constant(np.full(shape, 7, np.uint8)))
    return g.op("DequantizeLinear", g.op("QuantizeLinear", _image(g), *grid, **options), *grid)


@_since(9)
def opset_scatter(g: GraphBuilder) -> str:
    x, options = g.tensor("batch", 4), _some(g, reduction=(16, ["none", "add", "mul"]))
    options |= _some(g, reduction=(18, ["max", "min"]))
    if g.opset >= 11 and g.chance(0.5):
        return g.op("ScatterND", x, _operand(g, [[0]]), g.weights(1, 4), **options)
    op_type = "ScatterElements" if g.opset >= 11 else "Scatter"
    return g.op(op_type, x, _operand(g, [[2, 0]]), g.weights(1, 2), axis=1, **options)


@_since(10)
def opset_roi_align(g: GraphBuilder) -> str:
    options = _some(g, coordinate_transformation_mode=(16, ["output_half_pixel"]))
    boxes = g.constant(np.array([[0, 0, 2.5, 3], [1, 1, 1.2, 1.1]], np.float32))
    return g.op("RoiAlign", g.tensor(1, 2, 5, 6), boxes, g.ints(0, 0), output_width=2, **options)


@_since(16)
def opset_grid_sample(g: GraphBuilder) -> str:
    prefix = "bi" if g.opset < 20 else ""
    modes = [f"{prefix}linear", f"{prefix}cubic", "nearest"]
    x, grid = g.tensor("batch", 2, 5, 6), g.input("batch", "h", "w", 2)
    return g.op("GridSample", x, grid, **_some(g, mode=(16, modes), align_corners=(16, [1])))


@_since(17)
def opset_dft(g: GraphBuilder) -> str:
    x, axis = g.input("batch", 3, 4, 1), g.random.choice([1, 2, -2, -3])
    if g.opset < 20:
        return g.op("DFT", x, **_some(g, axis=(17, [axis])))
    return g.op("DFT", x, "", _operand(g, axis) if g.chance(0.6) else "")


@_since(17)
def opset_hamming_window(g: GraphBuilder) -> str:
    window = g.op("HammingWindow", _operand(g, 6), **_some(g, periodic=(17, [0])))
    return g.op("Mul", g.tensor("batch", 6), window)


@_since(10)
def opset_mod(g: GraphBuilder) -> str:
    dtype = g.random.choice([np.int64, np.float32])
    x, divisor = g.input("batch", 4, dtype=dtype), _operand(g, g.random.choice([3, -3]), dtype)
    return g.op("Mod", x, divisor, fmod=g.random.randrange(2))


@_since(15)
def opset_cast(g: GraphBuilder) -> str:
    dtype = g.random.choice([np.dtype(name) for name in ("int32", "float64", "bool")])
    options = _some(g, saturate=(19, [0, 1]), round_mode=(24, ["down"]))
    if g.chance(0.5):
        return g.op("CastLike", _data(g), g.input(1, dtype=dtype), **options)
    return g.op("Cast", _data(g), to=helper.np_dtype_to_tensor_dtype(dtype), **options)


@_since()
def opset_batch_norm(g: GraphBuilder) -> str:
    statistics = [g.weights(4), g.weights(4), g.weights(4), g.constant(np.abs(g.noise(4)))]
    return g.op("BatchNormalization", _image(g), *statistics)


@_since(8)
def opset_scan(g: GraphBuilder) -> str:
    state, item, total = (g.op("Identity", g.weights(1)) + ":inner" for _ in range(3))
    rows = [helper.make_tensor_value_info(n, TensorProto.FLOAT, [4]) for n in (state, item, total)]
    add = helper.make_node("Add", [state, item], [total])
    body = helper.make_graph([add], total, rows[:2], rows[2:])
    if g.opset == 8:
        operands = ["", g.input("batch", 4), g.input("batch", 3, 4)]
    else:
        operands = [g.input(4), g.tensor(3, 4)]
    return g.op("Scan", *operands, body=body, num_scan_inputs=1)


@_since(11)
def opset_branches(g: GraphBuilder) -> str:
    return g.either(lambda: _data(g), lambda: _data(g, g.random.randint(2, 3)))


@_since(14)
def opset_trilu(g: GraphBuilder) -> str:
    x = _data(g) if g.chance(0.7) else g.input("rows", "columns", dtype=bool)
    diagonal = [_operand(g, g.random.randint(-3, 3))] if g.chance(0.6) else []
    return g.op("Trilu", x, *diagonal, **_some(g, upper=(14, [0, 1])))


@_since(17)
def opset_layer_norm(g: GraphBuilder) -> str:
    axis = g.random.choice([-1, 2, -2, 1])
    x, shape = g.tensor("batch", 3, 4), [3, 4][axis % 3 - 1 :]
    if g.opset >= 23 and g.chance(0.5):
        return g.op("RMSNormalization", x, g.weights(*shape), axis=axis)
    operands = [g.weights(*shape) for _ in range(g.random.randint(1, 2))]
    count = g.random.randint(1, 3)
    return g.op_with_outputs(count, "LayerNormalization", x, *operands, axis=axis)[-1]


@_since(18)
def opset_group_norm(g: GraphBuilder) -> str:
    groups = g.random.choice([1, 2, 4])
    scale, bias = (g.weights(4 if g.opset >= 21 else groups) for _ in range(2))
    x = _image(g) if g.chance(0.7) else g.tensor("batch", 4)
    x = g.op("Sin", x)  # ORT's own variance loses its digits far from zero.
    return g.op("GroupNormalization", x, scale, bias, num_groups=groups, epsilon=0.1)


@_since(20)
def opset_gelu(g: GraphBuilder) -> str:
    return g.op("Gelu", _data(g), **_some(g, approximate=(20, ["none", "tanh"])))


@_since(23)
def opset_attention(g: GraphBuilder) -> str:
    heads = g.random.choice([1, 2])
    query, keys = g.input(2, 2, "tokens", 4), g.input(2, heads, "keys", 4)
    values = g.op("Sin", keys)
    mask = [g.input("tokens", "keys", dtype=g.random.choice([bool, np.float32]))]
    options = _some(g, is_causal=(23, [1]), scale=(23, [0.01]))
    return g.op("Attention", query, keys, values, *mask[: g.random.randrange(2)], **options)


@_since(23)
def opset_rotary_embedding(g: GraphBuilder) -> str:
    x, angles = g.input("batch", 2, 3, 4), g.input("batch", 3, 2)
    tables = g.op("Cos", angles), g.op("Sin", angles)
    return g.op("RotaryEmbedding", x, *tables, **_some(g, interleaved=(23, [1])))


@_since(20)
def opset_affine_grid(g: GraphBuilder) -> str:
    count = g.random.randint(2, 3)
    theta = g.input("batch", count, count + 1)
    rest = _operand(g, [1, *g.random.choices([1, 2, 5], k=count)])
    sizes = g.op("Concat", g.op("Shape", theta, end=1), rest, axis=0)
    return g.op("AffineGrid", theta, sizes, **_some(g, align_corners=(20, [1])))
