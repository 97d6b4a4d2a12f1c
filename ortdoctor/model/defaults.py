"""Tells the weights that an exporter listed as inputs from the parameters that callers may set."""

from collections.abc import Container

from ortdoctor.model.convs import CONV_OPS
from ortdoctor.model.graph import Graph, Node

_PRODUCTS = ("MatMul", "MatMulInteger", "Einsum")
# The inputs at which each operator takes something that was learnt, or the layout of its result.
_WEIGHT_POSITIONS: dict[str, Container[int]] = {
    **dict.fromkeys(CONV_OPS | {"Gemm", "PRelu", "MatMulNBits", "QLinearMatMul"}, range(1, 9)),
    **dict.fromkeys((*_PRODUCTS, "DequantizeLinear"), range(4)),
    **dict.fromkeys(("LSTM", "GRU", "RNN"), (1, 2, 3, 7)),
    **dict.fromkeys(("Reshape", "Squeeze", "Unsqueeze", "QuantizeLinear"), (1, 2)),
    "Gather": (0,),
}
_VIEWS = ("Cast", "Identity", "Reshape", "Squeeze", "Transpose", "Unsqueeze")
_LAYERS = (*CONV_OPS, "Gemm", "MatMul", "Einsum")
_MOST_STEPS = 3
_MOST_PARAMETER_ELEMENTS = 4


def is_weight(graph: Graph, name: str, steps: int = _MOST_STEPS) -> bool:
    """Whether every reader takes this input's default as a weight. In doubt, it is not one."""
    uses = [
        (scope, node, position)
        for scope in graph.graphs()
        for node in scope.consumers.get(name, ())
        for position, read in enumerate(node.inputs)
        if read == name
    ]
    value = graph.value(name)
    if not uses and value.element_count == 1 and (value.dtype or "").startswith("float"):
        return False  # A setting that this export ignores, and that callers may still give.
    return name not in graph.outputs and all(_takes_a_weight(*use, steps) for use in uses)


def _takes_a_weight(graph: Graph, node: Node, position: int, steps: int) -> bool:
    if node.op_type in _VIEWS and position == 0:
        return steps > 0 and is_weight(graph, node.outputs[0], steps - 1)
    if node.op_type.endswith("Normalization"):
        return position > 0
    if node.op_type in ("Add", "Mul") and len(node.inputs) == 2:  # A bias, or a gain.
        count = graph.value(node.inputs[position]).element_count or 0
        follows_layer = node.op_type == "Add" and graph.maker(node.inputs[1 - position], *_LAYERS)
        learnt_step = graph.maker(node.inputs[1 - position], *_LAYERS, "Add", "Mul", "Div")
        return bool(
            learnt_step if count > _MOST_PARAMETER_ELEMENTS else follows_layer and count > 1
        )
    if node.op_type in _PRODUCTS and position == 0 and _is_stored(graph, node.input(1)):
        return False  # The other is the weight, and this a state or the like.
    return position in _WEIGHT_POSITIONS.get(node.op_type, ())


def _is_stored(graph: Graph, name: str) -> bool:
    view = graph.maker(name, *_VIEWS)
    return graph.constant(view.input(0) if view else name) is not None


def parameters(graph: Graph) -> list[str]:
    """The inputs that have a default, and that are there to be set."""
    return [name for name in graph.inputs if name in graph.constants and not is_weight(graph, name)]
