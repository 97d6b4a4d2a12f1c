"""Tells convolutions apart."""

from ortdoctor.schema.graph import Graph, Node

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
    weight = graph.producers.get(node.input(1))
    if node.op_type in QUANTIZED_CONVS or _is_dequantized(graph, node.input(0), weight):
        return "quantized"
    if node.op_type in _TRANSPOSED:
        return "transposed"
    if is_depthwise(graph, node):
        return "depthwise"
    kernel = node.attributes.get("kernel_shape") or (conv_weight_shape(graph, node) or ())[2:]
    return "pointwise" if isinstance(kernel, list | tuple) and set(kernel) == {1} else "standard"


def _is_dequantized(graph: Graph, data: str, weight: Node | None) -> bool:
    """In the QDQ form, ORT makes one quantized Conv of the whole group."""
    sources = (graph.producers.get(data), weight)
    return all(source and source.op_type == "DequantizeLinear" for source in sources)
