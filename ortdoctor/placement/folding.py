"""A rough stand-in for ORT's constant folding, for graphs that no runtime has optimized."""

from dataclasses import replace

from ortdoctor.placement.shape_arithmetic import SHAPE_READERS
from ortdoctor.schema.graph import Graph, Node

_NEVER_FOLDED = ("Random", "Bernoulli", "Multinomial", "DequantizeLinear")


def can_fold(node: Node) -> bool:
    """Whether ORT folds it once all its inputs are constant."""
    return not node.subgraphs and not node.op_type.startswith(_NEVER_FOLDED)


def folded(graph: Graph, parent: Graph | None = None) -> Graph:
    result = Graph(graph.opsets, [], graph.inputs, graph.outputs, dict(graph.constants))
    result.values, result.parent = dict(graph.values), parent
    for node in graph.nodes:
        reads_fixed_shape = (
            node.op_type in SHAPE_READERS and graph.value(node.input(0)).fixed_shape is not None
        )
        constant = all(result.constant(name) for name in node.inputs if name)
        if reads_fixed_shape or (constant and can_fold(node)):
            result.constants.update({name: graph.value(name) for name in node.outputs if name})
        else:
            bodies = {name: folded(body, result) for name, body in node.subgraphs.items()}
            result.nodes.append(replace(node, subgraphs=bodies) if bodies else node)
    return result
