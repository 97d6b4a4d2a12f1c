"""The sizes of a decoder's inputs that its graph or its configuration file settles."""

from ortdoctor.model.dimensions import is_of_encoder
from ortdoctor.model.graph import Graph, Model, Node
from ortdoctor.schema.model import Axis, FreeDimension, ModelFacts

_MOST_STEPS = 6


def settled_size(model: Model, dimension: FreeDimension) -> int | None:
    if (decoder := model.facts.decoder) is None or dimension.role in ("batch", "past"):
        return None
    if dimension.label in encoder_lengths(model.facts):
        return model.config.encoder_length
    token_axes = {cache.input: cache.axis for cache in decoder.caches}
    for axis in dimension.axes:
        if (token_axis := token_axes.get(axis.input)) is not None:
            stated = {
                token_axis + 1: model.config.head_size,
                token_axis - 1: model.config.cache_heads,
            }
            return _from_graph(model.graph, axis) or stated.get(axis.index)
    return None


def encoder_lengths(facts: ModelFacts) -> list[str]:
    """The labels of a decoder's dimensions that count the encoder's positions."""
    if not (decoder := facts.decoder):
        return []
    return [
        dimension.label
        for dimension in facts.free_dimensions
        if dimension.role == "length"
        if all(is_of_encoder(a.input) or a.input == decoder.encoder_states for a in dimension.axes)
    ]


def _from_graph(graph: Graph, axis: Axis) -> int | None:
    for scope in graph.graphs():
        for node in scope.consumers.get(axis.input, ()):
            if node.op_type == "Concat":
                sizes = (scope.value(node.inputs[-1]).shape or ())[axis.index :]
                return sizes[0] if sizes and isinstance(sizes[0], int) else None
            if "Attention" in node.op_type:
                return _of_attention(scope, node, axis.index)
    return None


def _of_attention(graph: Graph, node: Node, index: int) -> int | None:
    """For a cache of the shape [batch, heads, tokens, head size]."""
    heads = node.attributes.get("num_heads") or node.attributes.get("q_num_heads")
    cache_heads = node.attributes.get("kv_num_heads") or heads
    if not (isinstance(heads, int) and isinstance(cache_heads, int)) or index not in (1, 3):
        return None
    if index == 1:
        return cache_heads
    is_packed = not node.input(1)
    return _width(graph, node.input(0)) // (heads + 2 * cache_heads * is_packed) or None


def _width(graph: Graph, name: str) -> int:
    """Zero if it is not known. onnx infers no shapes past ORT's own operators."""
    for _ in range(_MOST_STEPS):
        shape, maker = graph.value(name).shape or (), graph.producers.get(name)
        if shape and isinstance(shape[-1], int):
            return shape[-1] if len(shape) == 3 else 0
        if maker and maker.op_type == "MatMulNBits":
            return int(maker.attributes.get("N", 0))
        if maker is None or maker.op_type not in ("Add", "Cast", "RotaryEmbedding", "MatMul"):
            return 0
        if maker.op_type == "MatMul":
            return (graph.value(maker.input(1)).fixed_shape or (0,))[-1]
        name = maker.input(0)
    return 0
