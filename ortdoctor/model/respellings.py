"""Other ways to write a node, with operators that more providers have.

The prediction of a cure and the rewrite that makes it both read them from here.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ortdoctor.model.graph import Graph, Node, Value

PAD, OPERATOR = "pad-as-slices", "plain-operators"
"""The ids of the two rewrites."""
OLDEST_OPSET = 11
_MOST_EDGE_COPIES = 32


@dataclass(eq=False)
class Part:
    op_type: str
    inputs: "Sequence[Operand]"
    result: Value
    attributes: dict[str, Any] = field(default_factory=dict)


Operand = str | Part | Value
"""A tensor of the graph, another part's result, or a small constant."""
Reader = Callable[[str], Sequence[Any] | None]
"""The elements of a constant."""


def rewrite_of(op_type: str) -> str | None:
    return PAD if op_type == "Pad" else OPERATOR if op_type in _PLAINER else None


def respelt(graph: Graph, node: Node, read: Reader) -> Part | None:
    """The part that gives the node's result, if the node has another spelling."""
    if node.domain or graph.opsets.get("", 0) < OLDEST_OPSET:
        return None
    x = graph.value(node.input(0))
    if node.op_type == "Pad":
        return _pad(node, x, read)
    if x.dtype != "float32" or node.op_type not in _PLAINER:
        return None
    return _PLAINER[node.op_type](node, x, graph.value(node.outputs[0]))


def _integers(*values: int) -> Value:
    return Value("int64", (len(values),), values)


def _pad(node: Node, x: Value, read: Reader) -> Part | None:
    mode, pads = node.attributes.get("mode"), read(node.input(1))
    axes = read(node.input(3)) if node.input(3) else range(len(x.shape or ()))
    if mode not in ("reflect", "edge") or not (x.shape and pads and axes) or min(pads) < 0:
        return None
    if len(pads) != 2 * len(axes) or (mode == "edge" and max(pads) > _MOST_EDGE_COPIES):
        return None
    padded: Operand = node.inputs[0]
    for axis, before, after in zip(axes, pads, pads[len(axes) :], strict=False):
        assert x.shape is not None
        axis, length = axis % len(x.shape), x.shape[axis]
        if mode == "reflect" and isinstance(length, int) and max(before, after) >= length:
            return None
        if before or after:
            sides = _sides(padded, x, axis, before, after, mirrored=mode == "reflect")
            x = _resized(x, axis, length + before + after if isinstance(length, int) else None)
            padded = Part("Concat", sides, x, {"axis": axis})
    return padded if isinstance(padded, Part) else None


def _sides(
    data: Operand, x: Value, axis: int, before: int, after: int, *, mirrored: bool
) -> list[Operand]:
    def piece(start: int, count: int) -> Part:
        bounds = (
            (start, start - count, axis, -1)
            if mirrored
            else (start, start + 1 or 2**31 - 1, axis, 1)
        )
        return Part("Slice", [data, *map(_integers, bounds)], _resized(x, axis, count))

    if mirrored:
        return [*[piece(before, before)] * bool(before), data, *[piece(-2, after)] * bool(after)]
    return [*[piece(0, 1)] * before, data, *[piece(-1, 1)] * after]


def _resized(x: Value, axis: int, length: int | None) -> Value:
    shape = x.shape or ()
    return Value(x.dtype, (*shape[:axis], length, *shape[axis + 1 :]))


def _hard_swish(node: Node, x: Value, y: Value) -> Part:
    gate = Part("HardSigmoid", node.inputs, x, {"alpha": 1 / 6, "beta": 0.5})
    return Part("Mul", [*node.inputs, gate], y)


def _mish(node: Node, x: Value, y: Value) -> Part:
    return Part("Mul", [*node.inputs, Part("Tanh", [Part("Softplus", node.inputs, x)], x)], y)


def _neg(node: Node, _: Value, y: Value) -> Part:
    return Part("Mul", [*node.inputs, Value("float32", (), (-1.0,))], y)


def _sum(node: Node, _: Value, y: Value) -> Part | None:
    total: Operand = node.inputs[0]
    for name in node.inputs[1:]:
        total = Part("Add", [total, name], y)
    return total if isinstance(total, Part) else None


def _flatten(node: Node, x: Value, y: Value) -> Part | None:
    sizes = y.fixed_shape if x.fixed_shape else None
    return Part("Reshape", [*node.inputs, _integers(*sizes)], y) if sizes and all(sizes) else None


_PLAINER: dict[str, Callable[[Node, Value, Value], Part | None]] = {
    "HardSwish": _hard_swish,
    "Mish": _mish,
    "Neg": _neg,
    "Sum": _sum,
    "Flatten": _flatten,
}


def with_respellings(graph: Graph, nodes: Sequence[Node]) -> Graph | None:
    """A copy in which these nodes of the main graph are respelt; None if none of them can be."""

    def read(name: str) -> Sequence[Any] | None:
        return None if name in graph.inputs else graph.value(name).data

    parts = {node: part for node in nodes if (part := respelt(graph, node, read))}
    if not parts:
        return None
    result = replace(graph, nodes=[], values=dict(graph.values), constants=dict(graph.constants))
    for node in graph.nodes:
        if node in parts:
            _add(result, node, parts[node], {}, node.outputs[0])
        else:
            result.nodes.append(node)
    return result


def _add(graph: Graph, node: Node, part: Operand, added: dict[Part, str], name: str = "") -> str:
    """The last part takes the node's name, so that the node counts as cured only if that is."""
    if isinstance(part, str):
        return part
    if isinstance(part, Value):
        graph.constants[name := f"{node.name}#constant{len(graph.constants)}"] = part
        return name
    if part not in added:
        inputs = tuple(_add(graph, node, operand, added) for operand in part.inputs)
        added[part] = output = name or f"{node.name}#{len(added)}"
        graph.values[output] = part.result
        own = node.name if name else output
        graph.nodes.append(Node(own, part.op_type, "", inputs, (output,), part.attributes))
    return added[part]
