"""Convs that work on a size which the network itself computes, such as a speech model's length."""

from ortdoctor.model.convs import CONV_OPS
from ortdoctor.model.graph import Graph, Node
from ortdoctor.model.operator_kinds import DATA_DEPENDENT

_LAYERS = CONV_OPS | {"MatMul", "MatMulInteger", "QLinearMatMul", "Gemm", "LSTM", "GRU", "RNN"}

# The inputs whose values set the size of the output.
_SIZING_INPUTS = {
    **dict.fromkeys(DATA_DEPENDENT, (0,)),
    "Compress": (1,),
    "ConstantOfShape": (0,),
    "Expand": (1,),
    "Range": (0, 1, 2),
    "Tile": (1,),
}


def convs_of_predicted_size(graph: Graph, free_dimensions: set[str]) -> list[Node]:
    """Their shape changes from run to run even when the inputs keep theirs."""
    predictions: set[str] = set()
    resized: set[str] = set()
    sizes: set[str] = set()  # Tensors that hold the shape of a resized one.
    for node in graph.nodes:
        reads = node.reads()
        if node.op_type in ("Shape", "Size"):
            sizes.update(node.outputs if node.input(0) in resized else ())
            continue
        if node.op_type in _LAYERS or not predictions.isdisjoint(reads):
            predictions.update(node.outputs)
        if not sizes.isdisjoint(reads):
            sizes.update(n for n in node.outputs if len(graph.value(n).shape or ()) <= 1)
        sizing = [node.input(position) for position in _SIZING_INPUTS.get(node.op_type, ())]
        if predictions.intersection(sizing) or any(n in resized or n in sizes for n in reads):
            resized.update(n for n in node.outputs if not _is_known(graph, n, free_dimensions))
    return [node for node in graph.nodes if node.op_type in CONV_OPS and node.input(0) in resized]


def _is_known(graph: Graph, name: str, free_dimensions: set[str]) -> bool:
    shape = graph.value(name).shape
    return shape is not None and all(isinstance(d, int) or d in free_dimensions for d in shape)
