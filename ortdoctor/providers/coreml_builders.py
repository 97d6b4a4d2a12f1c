"""Which nodes CoreML's builders take, from ORT 1.23 to 1.32.

`python -m tools.coreml_builders` holds every condition here to the real provider.
"""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, NamedTuple

from onnx import defs

from ortdoctor.model.graph import Graph, Node, Value
from ortdoctor.providers.provider import Declined, attributes_set
from ortdoctor.releases import Release, release_text
from ortdoctor.schema.placement import Reason

OLDEST: Release = (1, 23)
_MOST_AXES = 5
_LONGEST_CONV_AXIS = 16384
_INT32 = 6
_FREE_SIZE, _COMPUTED_SIZES = "a size that is not fixed", "sizes that are computed at run time"
_NO_SHAPE = "an input of unknown rank"
# From 1.27, a partition that has only these is not worth a call, and goes to the CPU.
_TRIVIAL = {"Cast", "Ceil", "Flatten", "Identity", "Reshape", "Tile", "Transpose"}
_TRIVIAL |= {"Squeeze", "Unsqueeze"}


class Rules:
    """One release and one format, applied to one graph whose shapes are those that ORT infers."""

    def __init__(self, graph: Graph, release: Release, *, program: bool, static: bool) -> None:
        self.graph, self.release, self.program = graph, max(release, OLDEST), program
        self._static_only, self._fed = static, set(graph.inputs)
        self._label = f"CoreML's {'MLProgram' if program else 'NeuralNetwork'} format"

    def declined(self, node: Node) -> Declined | None:
        builder = BUILDERS.get(node.op_type)
        first = builder and (builder.program if self.program else builder.network)
        if not builder or not first or first > self.release:
            later = f" before ORT {release_text(first)}" if first else ""
            return Declined("no-kernel", f"{self._label} has no {node.op_type}{later}.")
        start, call = f"{self._label} declines {node.op_type}", Call(self, node)
        if builder.oldest_version > 1 and call.version < builder.oldest_version:
            return Declined("opset", f"{start} at opset {self.graph.opsets.get(node.domain, 1)}.")
        try:
            if not (why := next(self._shape_refusals(node, builder), None)):
                if not builder.takes_types(call):
                    dtypes = dict.fromkeys(call.dtype(at) for at in builder.typed_inputs)
                    return Declined("type", f"{start} on {' and '.join(filter(None, dtypes))}.")
                why = next(builder.refusals(call), None)
        except (TypeError, IndexError, ZeroDivisionError):  # A node that ORT will not load.
            return None
        is_of_shapes = why in (_FREE_SIZE, _COMPUTED_SIZES, _NO_SHAPE)
        reason: Reason = "free-shape" if is_of_shapes else "attribute"
        return Declined(reason, f"{start} with {why}.") if why else None

    def is_trivial(self, node: Node) -> bool:
        return self.release >= (1, 27) and node.op_type in _TRIVIAL

    def is_fed(self, name: str) -> bool:
        return name in self._fed

    def _shape_refusals(self, node: Node, builder: "Builder") -> Iterator[str]:
        for name in filter(None, node.inputs):
            shape = self.graph.value(name).shape
            if shape is None:
                yield _NO_SHAPE
            elif self._static_only and not _is_fixed(shape):
                yield _FREE_SIZE
            elif len(shape) > _MOST_AXES:
                yield f"more than {_MOST_AXES} axes"
            elif 0 in shape and not builder.takes_empty:
                yield "an empty input"


class Call:
    """A node as a builder sees it. Every input that is given has a known rank by then."""

    __slots__ = ("given", "graph", "node", "program", "release", "rules")

    def __init__(self, rules: Rules, node: Node) -> None:
        self.rules, self.node, self.graph = rules, node, rules.graph
        self.program, self.release, self.given = rules.program, rules.release, node.attributes.get

    @property
    def version(self) -> int:
        node = self.node
        return _since_version(node.op_type, self.graph.opsets.get(node.domain, 1), node.domain)

    def has(self, at: int) -> bool:
        return bool(self.node.input(at))

    def value(self, at: int) -> Value:
        return self.graph.value(self.node.input(at))

    def dtype(self, at: int = 0) -> str | None:
        return self.value(at).dtype

    def shape(self, at: int = 0) -> tuple[Any, ...]:
        return self.value(at).shape or ()

    def is_stored(self, at: int) -> bool:
        """A weight, which a caller may be able to replace."""
        return self.node.input(at) in self.graph.constants

    def is_constant(self, at: int) -> bool:
        return self.is_stored(at) and not self.rules.is_fed(self.node.input(at))

    def data(self, at: int) -> tuple[Any, ...]:
        return self.value(at).data or ()

    def computed(self, **inputs: int) -> Iterator[str]:
        """A refusal for each of these inputs that is given and is no constant."""
        for name, at in inputs.items():
            if self.has(at) and not self.is_constant(at):
                yield f"a {name} that is not constant"

    def computed_sizes(self, *inputs: int) -> Iterator[str]:
        return (_COMPUTED_SIZES for at in inputs if self.has(at) and not self.is_constant(at))

    def free(self, *sizes: Any) -> Iterator[str]:
        return iter(() if _is_fixed(sizes) else (_FREE_SIZE,))

    def rank_other_than(self, *ranks: int) -> Iterator[str]:
        rank = len(self.shape())
        return iter(() if rank in ranks else (f"an input of rank {rank}",))


Refusals = Callable[[Call], Iterator[str]]
"""Each is worded to follow "Resize with". Only the first is read."""


@cache
def _since_version(op_type: str, opset: int, domain: str) -> int:
    try:
        return defs.get_schema(op_type, opset, domain).since_version
    except (defs.SchemaError, TypeError):
        return 1 if domain or opset < 17 else opset


def _is_fixed(sizes: tuple[Any, ...]) -> bool:
    return None not in sizes and str not in map(type, sizes)


def _types(network: str, program: str = "") -> Callable[[Call], bool]:
    """Those of the first input. From 1.24, MLProgram adds float16 and those in `program`."""
    both = {*network.split()}, {*network.split(), *program.split(), "float16"}
    return lambda call: call.dtype() in both[call.program and call.release > OLDEST]


_usual_types, _floats = _types("float32", "int64"), _types("float32")


def _pow_types(call: Call) -> bool:
    return call.dtype(0) == call.dtype(1) and _usual_types(call)


def _cast_types(call: Call) -> bool:
    if not call.program:
        return call.dtype() == "int64"
    allowed = {"float32", "float16", "int32", "int64", *["bool"] * (call.release >= (1, 28))}
    return {call.dtype(), call.graph.value(call.node.outputs[0]).dtype} <= allowed


def _slice_types(call: Call) -> bool:
    return call.dtype() in ("float32", "int64") or (call.program and call.dtype() == "float16")


def _pad_types(call: Call) -> bool:
    return _floats(call) if call.release >= (1, 26) else _usual_types(call)


def _normalization_types(call: Call) -> bool:
    same = all(call.dtype(at) == call.dtype() for at in (1, 2) if call.has(at))
    return same and call.dtype() in ("float32", "float16")


def _arg_max(call: Call) -> Iterator[str]:
    yield from attributes_set(call.node, "select_last_index")
    readers = call.graph.readers(call.node)
    edges = sum(reader.reads().count(call.node.outputs[0]) for reader in readers)
    if edges > 1 and any(r.op_type == "Cast" and r.attributes.get("to") == _INT32 for r in readers):
        yield "both a Cast to int32 and another reader"


def _cast(call: Call) -> Iterator[str]:
    if call.release < (1, 27) and call.node.inputs[0] not in call.graph.producers:
        yield "an input of the model"
    if call.program:
        return
    source = call.graph.maker(call.node.inputs[0], "ArgMax")
    if not source or call.rules.declined(source) or call.given("to") != _INT32:
        yield "anything but the result of its own ArgMax, as int32"


def _batch_normalization(call: Call) -> Iterator[str]:
    if len(call.node.outputs) != 1:
        yield "the outputs of training"
    yield from call.rank_other_than(4)
    if not call.given("spatial", 1):
        yield "`spatial=0`"
    if not all(map(call.is_stored, range(1, 5))):
        yield "statistics that are not constant"


def _clip(call: Call) -> Iterator[str]:
    yield from call.computed(minimum=1, maximum=2)
    if (call.has(1) or call.has(2)) and call.dtype() not in ("float32", "float16"):
        yield "bounds that are integers"


def _concat(call: Call) -> Iterator[str]:
    if len(call.node.inputs) < 2:
        yield "one input"
    if not call.program:
        yield from call.rank_other_than(4)
        if call.given("axis", 1) % 4 != 1:
            yield "an `axis` other than 1"


def _too_long(*shapes: tuple[Any, ...]) -> Iterator[str]:
    for shape in shapes:
        if any(isinstance(size, int) and size > _LONGEST_CONV_AXIS for size in shape):
            yield f"an axis longer than {_LONGEST_CONV_AXIS:,}"


def _conv(call: Call) -> Iterator[str]:
    if not call.program:
        yield from call.computed(weight=1)
    yield from call.rank_other_than(3, 4)
    if (result := call.graph.value(call.node.outputs[0]).shape) is None:
        yield _NO_SHAPE
    yield from _too_long(call.shape(0), call.shape(1), result or ())
    yield from call.computed(bias=2)
    if call.given("kernel_shape", list(call.shape(1)[2:])) != list(call.shape(1)[2:]):
        yield "a `kernel_shape` that is not known to be the weight's"


def _fused_conv(call: Call) -> Iterator[str]:
    counts = {"Relu": 0, "Sigmoid": 0, "Tanh": 0, "LeakyRelu": 1, "Clip": 2, "HardSigmoid": 2}
    if call.has(3):
        yield "a sum to add"
    if counts.get(call.given("activation", "")) != len(call.given("activation_params", ())):
        yield "this `activation`"
    yield from _conv(call)


def _conv_transpose(call: Call) -> Iterator[str]:
    yield from call.computed(weight=1, bias=2)
    yield from _too_long(call.shape(0), call.shape(1))
    if call.given("auto_pad") in ("SAME_UPPER", "SAME_LOWER"):
        yield f"`auto_pad={call.given('auto_pad')}`"
    if call.given("auto_pad", "NOTSET") == "NOTSET" and len(set(call.given("pads", ()))) > 1:
        yield "`pads` that are not all the same"
    yield from attributes_set(call.node, "output_shape")
    if any(call.given("output_padding", ())):
        yield "an `output_padding`"


def _depth_to_space(call: Call) -> Iterator[str]:
    if call.given("mode", "DCR") != "DCR":
        yield from call.free(*call.shape()) if call.program else ["`mode=CRD`"]


def _flatten(call: Call) -> Iterator[str]:
    return call.rank_other_than(*range(1, _MOST_AXES + 1))


def _gather(call: Call) -> Iterator[str]:
    rank, index_rank = len(call.shape(0)), len(call.shape(1))
    if not index_rank and (call.release < (1, 27) or rank == _MOST_AXES):
        yield "a scalar index"
    if not index_rank:
        yield from call.free(*call.shape())
    if rank + index_rank - 1 > _MOST_AXES:
        yield f"a result of more than {_MOST_AXES} axes"


def _gather_nd(call: Call) -> Iterator[str]:
    yield from attributes_set(call.node, "batch_dims")
    yield from call.computed(index=1)
    yield from call.free(*call.shape()[: call.shape(1)[-1]])


def _mat_mul(call: Call) -> Iterator[str]:
    ranks = len(call.shape(0)), len(call.shape(1))
    if not call.program:
        yield from call.computed(**{"second factor": 1})
        if ranks != (2, 2):
            yield "a factor that is not a matrix"
    elif ranks.count(1) == 1:
        yield "a vector as one factor"


def _gemm(call: Call) -> Iterator[str]:
    yield from call.computed(**{"second factor": 1})
    yield from attributes_set(call.node, "transA")
    if (call.given("alpha", 1), call.given("beta", 1)) != (1, 1):
        yield "an `alpha` or `beta` other than 1"
    yield from call.computed(bias=2)
    columns = call.shape(1)[0 if call.given("transB") else 1]
    if call.has(2) and call.shape(2) not in ((), (1,), (columns,), (1, columns)):
        yield "a bias that is not one row"


def _grid_sample(call: Call) -> Iterator[str]:
    yield from call.rank_other_than(4)
    mode = call.given("mode", "linear")
    if mode not in ("linear", "bilinear"):
        yield f"`mode={mode}`"
    if call.given("padding_mode") == "reflection" and not call.given("align_corners"):
        yield "`padding_mode=reflection` and no `align_corners`"


def _normalization(call: Call) -> Iterator[str]:
    if len(call.node.outputs) != 1:
        yield "its mean or deviation as an output"
    if call.node.op_type != "InstanceNormalization" and call.given("stash_type", 1) != 1:
        yield "a `stash_type` other than float32"
    yield from call.computed(scale=1, bias=2)


def _pad(call: Call) -> Iterator[str]:
    shape, mode = call.shape(), call.given("mode", "constant")
    yield from call.rank_other_than(*range(1 if call.program else 2, _MOST_AXES + 1))
    if mode not in (("constant", "reflect") if call.program else ("constant",)):
        yield f"the mode `{mode}`"
    if mode == "constant" and not call.program and not call.has(2):
        yield "no `constant_value`"
    if mode == "constant" and call.has(2) and not call.is_stored(2):
        yield "a `constant_value` that is not constant"
    if not call.program and call.dtype(2) != "float32":
        yield "a `constant_value` that is not float32"
    if not call.is_stored(1) or (call.has(3) and not call.is_stored(3)):
        yield _COMPUTED_SIZES
    if min(pads := call.data(1), default=0) < 0:
        yield "negative `pads`"
    axes = [axis % len(shape) for axis in call.data(3) or range(len(shape))]
    for axis, before, after in zip(axes, pads, pads[len(axes) :], strict=False):
        if (before or after) and axis < len(shape) - 2 and (mode == "reflect" or not call.program):
            yield "`pads` before the last two axes"
        if mode == "reflect":
            yield from call.free(shape[axis])
            if max(before, after) >= shape[axis]:
                yield "`pads` as long as the axis"


def _pool(call: Call) -> Iterator[str]:
    yield from call.rank_other_than(4)
    yield from attributes_set(call.node, "storage_order")
    if not call.program:
        yield from attributes_set(call.node, "ceil_mode")
    if call.given("dilations", [1, 1]) != [1, 1]:
        yield "`dilations`"
    if len(call.node.outputs) != 1:
        yield "indices as an output"


def _prelu(call: Call) -> Iterator[str]:
    yield from call.rank_other_than(3, 4)
    channels, slope = call.shape()[-3], call.shape(1)
    yield from call.free(channels)
    yield from call.computed(slope=1)
    if slope != (channels, 1, 1) and set(slope) - {1}:
        yield "a slope that is neither one number nor of shape [C, 1, 1]"
    if channels == 1 and set(slope) <= {1}:
        yield "one channel"


def _reduction(call: Call) -> Iterator[str]:
    yield from call.computed_sizes(1)
    if not call.program:
        yield from attributes_set(call.node, "noop_with_empty_axes")


def _reshape(call: Call) -> Iterator[str]:
    yield from call.computed_sizes(1)
    yield from call.free(*call.shape())
    yield from call.rank_other_than(*range(1, _MOST_AXES + 1))
    if len(call.data(1)) > _MOST_AXES:
        yield f"a result of more than {_MOST_AXES} axes"
    if call.given("allowzero") and 0 in call.data(1):
        yield "an empty result"


def _resize(call: Call) -> Iterator[str]:
    shape, mode = call.shape(), call.given("mode", "nearest")
    if 0 in shape:
        yield "an empty input"
    yield from call.rank_other_than(3, 4, 5) if call.program else call.rank_other_than(4)
    yield from attributes_set(call.node, "antialias", "exclude_outside")
    if mode not in ("linear", "nearest"):
        yield f"`mode={mode}`"
    if mode == "nearest" and call.given("nearest_mode") != "floor":
        yield "a `nearest_mode` other than `floor`"
    if call.given("keep_aspect_ratio_policy", "stretch") != "stretch":
        yield "a `keep_aspect_ratio_policy`"
    axes = [axis % len(shape) for axis in call.given("axes", range(len(shape)))]
    by_scales = not call.has(3)
    yield from call.computed_sizes(2 if by_scales else 3)
    target = dict(zip(axes, call.data(2 if by_scales else 3), strict=False))
    yield from _scale_refusals(call, target) if by_scales else _size_refusals(call, target)
    coordinates = call.given("coordinate_transformation_mode", "half_pixel")
    allowed = ["asymmetric"]
    if call.program and mode == "linear":
        allowed = ["half_pixel", "align_corners", *([] if by_scales else allowed)]
        result = call.graph.value(call.node.outputs[0]).shape or (0,)
        if all(isinstance(size, int) and size > 1 for size in result[-2:]):
            allowed += ["pytorch_half_pixel"]
    if coordinates not in allowed:
        yield f"`coordinate_transformation_mode={coordinates}` in mode `{mode}`"


def _scale_refusals(call: Call, scales: dict[int, float]) -> Iterator[str]:
    shape = call.shape()
    yield from call.free(*shape[-2:])
    if any(scale != 1 for axis, scale in scales.items() if axis < len(shape) - 2):
        yield "a change before the last two axes"
    last = [scales.get(axis, 1.0) for axis in (len(shape) - 2, len(shape) - 1)]
    if min(last) >= 1:
        if any(scale % 1 for scale in last):
            yield "a scale that is not a whole number"
    elif max(last) > 1 or not call.program:
        yield "a scale below 1"
    elif any(_leaves_a_rest(size, scale) for size, scale in zip(shape[-2:], last, strict=True)):
        yield "a scale that does not divide the size"


def _leaves_a_rest(size: int, scale: float) -> bool:
    step = round(1 / scale)
    return abs(step * scale - 1) > 1e-6 or size % step != 0


def _size_refusals(call: Call, sizes: dict[int, int]) -> Iterator[str]:
    shape = call.shape()
    for axis, size in sizes.items():
        if axis < len(shape) - 2 and size != shape[axis]:
            yield from call.free(shape[axis])
            yield "a change before the last two axes"
    if not call.program:
        yield from call.free(*shape)
        if any(sizes.get(axis, shape[axis]) % shape[axis] for axis in (2, 3)):
            yield "a size that is no multiple of the input's"


def _shape(call: Call) -> Iterator[str]:
    if not call.program:
        yield from attributes_set(call.node, "start")
        if "end" in call.node.attributes:
            yield "an `end`"
    elif not call.shape()[call.given("start") : call.given("end")]:
        yield "an empty result"


def _slice(call: Call) -> Iterator[str]:
    shape = call.shape()
    yield from call.free(*shape)
    yield from call.computed_sizes(1, 2, 3, 4)
    starts, ends = call.data(1), call.data(2)
    axes, steps = call.data(3) or range(len(starts)), call.data(4) or [1] * len(starts)
    for start, end, axis, step in zip(starts, ends, axes, steps, strict=False):
        if step and not range(shape[axis])[start:end:step]:
            yield "an empty result"


def _softmax(call: Call) -> Iterator[str]:
    if call.version < 13:
        yield from call.free(*call.shape())


def _split(call: Call) -> Iterator[str]:
    if call.version < 13 and call.release < (1, 27):
        yield "an opset below 13"
    length, count = call.shape()[call.given("axis", 0)], len(call.node.outputs)
    yield from call.computed_sizes(1)
    sizes = call.data(1) or call.given("split", ())
    if count < 2:
        yield "one output"
    if 0 in sizes or (isinstance(length, int) and length < count):
        yield "an empty result"
    if sizes or call.version >= 18 or call.release >= (1, 27):
        yield from call.free(length)


def _squeeze(call: Call) -> Iterator[str]:
    yield from call.computed_sizes(1)


def _unsqueeze(call: Call) -> Iterator[str]:
    yield from call.computed_sizes(1)
    if len(call.shape()) + len(call.data(1) or call.given("axes", ())) > _MOST_AXES:
        yield f"a result of more than {_MOST_AXES} axes"


def _tile(call: Call) -> Iterator[str]:
    if not call.program:
        yield from call.computed_sizes(1)
    if 0 in call.data(1):
        yield "an empty result"


class Builder(NamedTuple):
    refusals: Refusals = lambda call: iter(())
    takes_types: Callable[[Call], bool] = _usual_types
    network: Release | None = OLDEST
    program: Release | None = OLDEST
    """The first release that has it in each format."""
    oldest_version: int = 1
    takes_empty: bool = False
    typed_inputs: tuple[int, ...] = (0,)


def _each(op_types: str, builder: Builder) -> dict[str, Builder]:
    return dict.fromkeys(op_types.split(), builder)


def _only_program(since: Release = OLDEST, **fields: Any) -> Builder:
    return Builder(network=None, program=since, **fields)


def _both(since: Release, **fields: Any) -> Builder:
    return Builder(network=since, program=since, **fields)


BUILDERS = {
    **_each("Add Sub Mul Div", Builder(oldest_version=7)),
    **_each("Sigmoid Tanh Relu LeakyRelu", Builder(oldest_version=6)),
    **_each("Sqrt Reciprocal Transpose", Builder()),
    **_each("AveragePool MaxPool GlobalAveragePool GlobalMaxPool", Builder(_pool)),
    **_each("ReduceMean ReduceSum", Builder(_reduction)),
    **_each("ReduceMax ReduceMin ReduceProd", _only_program(refusals=_reduction)),
    **_each(
        "LayerNormalization InstanceNormalization GroupNormalization",
        _only_program(refusals=_normalization, takes_types=_normalization_types),
    ),
    **_each("Erf Round", _only_program()),
    **_each("Sin Cos Ceil", _only_program((1, 27))),
    "And": _only_program((1, 28), takes_types=lambda call: True),
    "ArgMax": Builder(_arg_max),
    "BatchNormalization": Builder(_batch_normalization, oldest_version=7),
    "Cast": Builder(_cast, _cast_types),
    "Clip": Builder(_clip),
    "Concat": Builder(_concat),
    "Conv": Builder(_conv),
    "ConvTranspose": _only_program(refusals=_conv_transpose),
    "DepthToSpace": Builder(_depth_to_space),
    "Elu": _only_program((1, 24), oldest_version=6),
    "Exp": _only_program((1, 24)),
    "Flatten": Builder(_flatten, program=None),
    "FusedConv": _only_program((1, 27), refusals=_fused_conv, takes_types=_floats),
    "Gather": Builder(_gather, _types("float32 int64")),
    "GatherND": _only_program(
        (1, 27), refusals=_gather_nd, takes_types=_types("float32 int32 int64 bool")
    ),
    "Gelu": _only_program(oldest_version=6),
    "Gemm": Builder(_gemm),
    "GridSample": _only_program(refusals=_grid_sample),
    "HardSigmoid": _both((1, 26), oldest_version=6),
    "Identity": _both((1, 27)),
    "LRN": Builder(lambda call: call.rank_other_than(3, 4), program=None),
    "MatMul": Builder(_mat_mul),
    "Max": _only_program(oldest_version=7),
    "Pad": Builder(_pad, _pad_types, program=(1, 26), oldest_version=11),
    "Pow": Builder(takes_types=_pow_types, oldest_version=7, typed_inputs=(0, 1)),
    "PRelu": Builder(_prelu, oldest_version=6),
    "QuickGelu": _only_program((1, 26)),
    "Reshape": Builder(_reshape, oldest_version=5),
    "Resize": Builder(_resize, oldest_version=11, takes_empty=True),
    "Shape": Builder(_shape, _types("float32", "int32 int64")),
    "Slice": Builder(_slice, _slice_types, oldest_version=10),
    "Softmax": Builder(_softmax),
    "Softplus": _only_program((1, 24)),
    "Split": Builder(_split),
    "Squeeze": Builder(_squeeze),
    "Tile": _both((1, 27), refusals=_tile, takes_types=_types("float32 int32 int64 bool")),
    "Unsqueeze": _only_program(refusals=_unsqueeze),
    "Where": _only_program(
        (1, 28), takes_types=lambda call: call.dtype(1) in ("float32", "float16"), typed_inputs=(1,)
    ),
}
