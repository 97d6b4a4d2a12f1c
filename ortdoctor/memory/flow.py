"""Follows given input sizes through a graph, along the branches that they take."""

import math
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

from ortdoctor.memory.shape_rules import RULES
from ortdoctor.memory.small_values import elements_of
from ortdoctor.memory.tensor import MOST_ELEMENTS, Call, Shape, Tensor, Unknown
from ortdoctor.model.convert import dtype_name
from ortdoctor.model.graph import Graph, Node, Value

# A faulty graph makes a rule fail in any of these ways. Other checks name the fault.
_NO_ANSWER = (Unknown, ArithmeticError, AttributeError, LookupError, TypeError, ValueError)
_MOST_FLOATS = 8
_BEYOND_ANY_MACHINE = 2**50
_FIXED_TYPES = {
    **dict.fromkeys(("Shape", "Size", "ArgMax", "ArgMin", "NonZero"), "int64"),
    **dict.fromkeys(("Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"), "bool"),
    **dict.fromkeys(("ConvInteger", "MatMulInteger"), "int32"),
    **dict.fromkeys(("QuantizeLinear", "DynamicQuantizeLinear"), "uint8"),
    "MatMulIntegerToFloat": "float32",
}
_TYPE_FROM = {
    "Where": 1,
    "CastLike": 1,
    "DequantizeLinear": 1,
    "GatherBlockQuantized": 2,
    "EmbedLayerNormalization": 2,
    "OneHot": 2,
}


class Step(NamedTuple):
    node: Node
    scope: Graph
    kind: int
    """Steps of one kind give equal results from equal operands."""


class Result(NamedTuple):
    tensors: tuple[Tensor, ...]
    is_guess: bool = False


class Flow:
    """`constants` holds those of every subgraph. A Loop's body is left out.

    `longest` is the largest free size, which stands in for a length that the data decides.
    """

    def __init__(self, graph: Graph, inputs: Mapping[str, Tensor], longest: int) -> None:
        self.graph = graph
        self.constants = {
            name: _constant(value)
            for scope in graph.graphs()
            for name, value in scope.constants.items()
        }
        self.steps: list[Step] = []
        self.guessed: list[Node] = []
        """The nodes whose result has a size that the data decides, or that no rule gives."""
        self.tensors = self.constants | dict(inputs)
        self._kinds: dict[object, int] = {}
        self._results: dict[object, Result] = {}
        self._add(graph, longest)

    def at(self, inputs: Mapping[str, Tensor], longest: int) -> dict[str, Tensor]:
        """Every tensor at other input sizes, on the same branches."""
        tensors = self.constants | dict(inputs)
        for step in self.steps:
            self._take(step, tensors, longest)
        return tensors

    def _add(self, graph: Graph, longest: int) -> None:
        for node in graph.nodes:
            if branch := self._branch(node):
                self._add(branch, longest)
                for inner, outer in zip(branch.outputs, node.outputs, strict=False):
                    self._add_step(Node(node.name, "Identity", "", (inner,), (outer,)), graph, 0)
            else:
                self._add_step(node, graph, longest)

    def _branch(self, node: Node) -> Graph | None:
        """The one that is taken, or the larger if the data decides."""
        if node.op_type != "If":
            return None
        if (condition := self.tensors.get(node.input(0))) and condition.data:
            return node.subgraphs.get("then_branch" if condition.data[0] else "else_branch")
        return max(node.subgraphs.values(), key=lambda body: len(body.nodes), default=None)

    def _add_step(self, node: Node, scope: Graph, longest: int) -> None:
        settings = repr(node.attributes) if node.op_type in RULES else ""
        key = (node.op_type, node.domain, len(node.outputs), settings)
        self.steps.append(step := Step(node, scope, self._kinds.setdefault(key, len(self._kinds))))
        if self._take(step, self.tensors, longest):
            self.guessed.append(node)
        for name in node.outputs:  # The branch that is not taken may have a constant of that name.
            self.constants.pop(name, None)

    def _take(self, step: Step, tensors: dict[str, Tensor], longest: int) -> bool:
        """Adds the step's results to `tensors`, and says whether they are a guess."""
        operands = tuple(map(tensors.get, step.node.inputs))
        # The layers of a model repeat each other, so most steps have been worked out before.
        if (result := self._results.get((step.kind, operands))) is None:
            call = Call(step.node, operands)
            if result := _by_rule(call, step.scope):
                self._results[step.kind, operands] = result
            else:
                result = _without_rule(call, step.scope, longest)
        for name, tensor in zip(step.node.outputs, result.tensors, strict=True):
            if name:
                tensors[name] = tensor
        return result.is_guess


def _constant(value: Value) -> Tensor:
    dtype = value.dtype or "float32"
    most = _MOST_FLOATS if "float" in dtype else MOST_ELEMENTS
    is_small = value.data is not None and len(value.data) <= most
    return Tensor(dtype, value.fixed_shape or (), value.data if is_small else None)


def _by_rule(call: Call, scope: Graph) -> Result | None:
    try:
        shapes = [*RULES[call.node.op_type](call), *[()] * len(call.node.outputs)]
        shapes = [tuple(max(0, int(size)) for size in shape) for shape in shapes]
    except _NO_ANSWER:
        return None
    if any(math.prod(shape) > _BEYOND_ANY_MACHINE for shape in shapes):
        return None
    tensors = []
    for index, (name, shape) in enumerate(zip(call.node.outputs, shapes, strict=False)):
        dtype, data = scope.value(name).dtype or _dtype(call), None
        if math.prod(shape) <= MOST_ELEMENTS:
            with suppress(*_NO_ANSWER):
                data = elements_of(call, index, shape, dtype)
        tensors.append(Tensor(dtype, shape, data))
    return Result(tuple(tensors))


def _without_rule(call: Call, scope: Graph, longest: int) -> Result:
    """What onnx inferred, with the unknown axes taken from the largest operand if they can be."""
    operands = (operand.shape for operand in call.operands if operand)
    like = max(operands, key=math.prod, default=())
    if call.node.op_type in ("Range", "NonZero"):
        like = (longest,) if call.node.op_type == "Range" else (len(like), math.prod(like))
    values = [scope.value(name) for name in call.node.outputs]
    tensors = (Tensor(v.dtype or _dtype(call), _filled(v, like)) for v in values)
    is_guess = bool(call.node.subgraphs) or any(value.fixed_shape is None for value in values)
    return Result(tuple(tensors), is_guess)


def _filled(value: Value, like: Shape) -> Shape:
    if value.shape is None:
        return like
    padded = (*like, *[1] * len(value.shape))
    return tuple(n if isinstance(n, int) else padded[axis] for axis, n in enumerate(value.shape))


def _dtype(call: Call) -> str:
    """Where onnx's inference stopped at an operator that it does not know."""
    op_type = call.node.op_type
    if op_type == "Cast":
        return dtype_name(call.get("to")) or "float32"
    if op_type == "ConstantOfShape":
        return getattr(call.get("value"), "dtype", None) or "float32"
    position = _TYPE_FROM.get(op_type, 0)
    return _FIXED_TYPES.get(op_type) or (
        call.operand(position).dtype if call.has(position) else "float32"
    )
