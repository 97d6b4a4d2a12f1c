"""Counts the floating-point operations of the heavy operators."""

import math

from ortdoctor.model.graph import Graph, Node
from ortdoctor.ort.profile_events import NodeRun


def flop_count(kernel: NodeRun, graph: Graph, source: Node) -> int | None:
    """A multiply-add counts as two. The weights' shapes come from the file."""
    if not kernel.input_shapes or not kernel.output_shapes:
        return None
    data, result = kernel.input_shapes[0], kernel.output_shapes[0]
    if kernel.op_type in ("MatMul", "FusedMatMul", "Gemm", "FusedGemm"):
        transposed = source.attributes.get("transA") and len(data) >= 2
        return 2 * math.prod(result) * data[-2 if transposed else -1] if data else None
    weight = graph.value(source.input(1)).fixed_shape
    if weight is None or len(weight) != len(result):
        return None
    # ORT's blocked layout pads the channels, so those come from the weight.
    if kernel.op_type in ("Conv", "FusedConv") and source.op_type == "Conv":
        return 2 * math.prod(weight) * result[0] * math.prod(result[2:])
    if kernel.op_type == source.op_type == "ConvTranspose":
        return 2 * math.prod(weight) * data[0] * math.prod(data[2:])
    return None
