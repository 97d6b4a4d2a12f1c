"""Finds layer normalization, GELU and attention where they are spelt out node by node."""

import math
from typing import NamedTuple

from ortdoctor.schema.graph import Graph, Node


class Match(NamedTuple):
    anchor: Node
    """A node that disappears when ORT fuses the pattern."""
    nodes: list[Node]
    fusable: bool
    """Whether the spelling is one that ORT's optimizer knows."""


def layer_norm(graph: Graph, root: Node) -> Match | None:
    """`root` is the Sqrt of the variance."""
    scaling = root_mean_square(graph, root)
    centred = scaling and _source(graph, scaling[-1], "Sub")
    mean = centred and _source(graph, centred, "ReduceMean")
    if not (scaling and centred and mean and _reduces_last_axis(graph, mean)):
        return None
    inverse = _user(graph, root, "Reciprocal")
    after = _user(graph, inverse, "Mul") if inverse else _user(graph, root, "Div")
    if after is None:
        return None
    nodes = [mean, centred, *scaling, *filter(None, [inverse]), after]
    return Match(root, nodes, fusable=scaling[-1].op_type == "Pow" and inverse is None)


def root_mean_square(graph: Graph, root: Node) -> list[Node] | None:
    """The nodes of `sqrt(mean(x * x) + epsilon)`, from the Sqrt back to the square."""
    shifted = _source(graph, root, "Add") if root.op_type == "Sqrt" else None
    mean = shifted and _source(graph, shifted, "ReduceMean")
    square = mean and _source(graph, mean, "Pow", "Mul")
    if not (shifted and mean and square):
        return None
    is_square = square.op_type == "Pow" or square.input(0) == square.input(1)
    return [root, shifted, mean, square] if is_square else None


def gelu(graph: Graph, erf: Node) -> Match | None:
    scaled = _source(graph, erf, "Mul", "Div") if erf.op_type == "Erf" else None
    if scaled is None or not _has_scalar(
        graph, scaled, 2 ** (0.5 if scaled.op_type == "Div" else -0.5)
    ):
        return None
    nodes = [scaled, erf]
    for _ in range(3):  # Add one, halve, and multiply by x, in whichever order.
        if (step := _user(graph, nodes[-1], "Add", "Mul")) is None:
            break
        nodes.append(step)
    if len(nodes) < 4:
        return None
    return Match(erf, nodes, fusable=scaled.op_type == "Div" and nodes[2].op_type == "Add")


def guarded_attention(graph: Graph, softmax: Node) -> Match | None:
    """Attention whose probabilities pass through `Where(IsNaN(p), 0, p)`."""
    test = _user(graph, softmax, "IsNaN") if softmax.op_type == "Softmax" else None
    guard = test and _user(graph, test, "Where")
    if test and guard and _user(graph, guard, "MatMul"):
        return Match(test, [softmax, test, guard], fusable=False)
    return None


def _source(graph: Graph, node: Node, *op_types: str) -> Node | None:
    sources = filter(None, map(graph.producers.get, node.inputs))
    return next((source for source in sources if source.op_type in op_types), None)


def _user(graph: Graph, node: Node, *op_types: str) -> Node | None:
    users = (user for name in node.outputs for user in graph.consumers.get(name, ()))
    return next((user for user in users if user.op_type in op_types), None)


def _has_scalar(graph: Graph, node: Node, number: float) -> bool:
    constants = (graph.value(name).data or () for name in node.inputs)
    return any(len(data) == 1 and math.isclose(data[0], number, rel_tol=1e-3) for data in constants)


def _reduces_last_axis(graph: Graph, mean: Node) -> bool:
    axes = mean.attributes.get("axes") or graph.value(mean.input(1)).data or ()
    rank = len(graph.value(mean.input(0)).shape or ())
    return list(axes) in ([-1], [rank - 1])
