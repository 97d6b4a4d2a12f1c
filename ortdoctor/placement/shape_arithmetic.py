"""Tells the nodes that only compute sizes from those that do the model's work."""

from ortdoctor.model.graph import Graph, Node, Value
from ortdoctor.model.operator_kinds import SHAPE_READERS

SMALL_ELEMENTS = 100
"""ORT's own bound on a constant that shape arithmetic may use."""


# These turn sizes into a tensor of that size.
_INFLATING = {
    *("ConstantOfShape", "Expand", "Range", "Tile", "OneHot", "Pad", "Resize", "AffineGrid"),
    *("BlackmanWindow", "HammingWindow", "HannWindow", "MelWeightMatrix"),
}


def is_small(value: Value) -> bool:
    count = value.element_count
    return count is not None and count <= SMALL_ELEMENTS


def shape_nodes(graph: Graph) -> set[Node]:
    """Those that compute a few numbers from shapes, and perhaps from small constants and inputs."""
    return {node for scope in graph.graphs() for node in _shape_nodes(scope)}


def _shape_nodes(graph: Graph) -> list[Node]:
    found: list[Node] = []
    sizes: set[str] = set()
    ranks: set[str] = set()  # The shapes of sizes, and what follows from them.
    light_inputs = {name for name in graph.inputs if _is_light(graph.value(name))}

    def is_light(name: str) -> bool:
        constant = graph.constant(name)
        return is_small(constant) if constant else not name or name in light_inputs

    for node in graph.nodes:
        reads_shape = node.op_type in SHAPE_READERS
        if sizes.isdisjoint(node.inputs):
            # On the CPU, such a Shape node is not harmless: its whole input is copied.
            sizes.update(node.outputs if reads_shape else ())
            continue
        if node.subgraphs or not all(name in sizes or is_light(name) for name in node.inputs):
            continue
        of_ranks = ranks.issuperset(sizes.intersection(node.inputs))
        if node.op_type in _INFLATING and not (of_ranks or _has_small_result(graph, node)):
            continue
        found.append(node)
        sizes.update(filter(None, node.outputs))
        ranks.update(node.outputs if reads_shape or of_ranks else ())
    return found


def _is_light(value: Value) -> bool:
    """A few numbers, or token ids, a mask or lengths, which cost nothing on either side."""
    indexes = value.dtype in ("int32", "int64", "bool")
    return is_small(value) or (indexes and value.shape is not None and len(value.shape) <= 2)


def _has_small_result(graph: Graph, node: Node) -> bool:
    return all(is_small(graph.value(name)) for name in node.outputs)
