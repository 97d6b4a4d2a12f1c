"""Tells convolutions apart."""

from ortdoctor.model.graph import Graph, Node

QUANTIZED_CONVS = {"ConvInteger", "QLinearConv"}
_TRANSPOSED = {"ConvTranspose", "ConvTransposeWithDynamicPads"}
CONV_OPS = {"Conv", "FusedConv", "NhwcConv", "NhwcFusedConv", "DeformConv"}
CONV_OPS |= QUANTIZED_CONVS | _TRANSPOSED


def conv_weight_shape(graph: Graph, node: Node) -> tuple[int, ...] | None:
    return graph.value(node.input(3 if node.op_type == "QLinearConv" else 1)).fixed_shape


def is_depthwise(graph: Graph, node: Node) -> bool:
    shape = conv_weight_shape(graph, node)
    return node.attributes.get("group", 1) != 1 and shape is not None and shape[1:2] == (1,)


def conv_kind(graph: Graph, node: Node) -> str:
    # In the QDQ form, ORT makes one quantized Conv of the whole group.
    is_qdq = all(graph.maker(node.input(at), "DequantizeLinear") for at in (0, 1))
    if node.op_type in QUANTIZED_CONVS or is_qdq:
        return "quantized"
    if node.op_type in _TRANSPOSED:
        return "transposed"
    if is_depthwise(graph, node):
        return "depthwise"
    kernel = node.attributes.get("kernel_shape") or (conv_weight_shape(graph, node) or ())[2:]
    return "pointwise" if isinstance(kernel, list | tuple) and set(kernel) == {1} else "standard"
