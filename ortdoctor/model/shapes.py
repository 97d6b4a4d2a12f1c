"""Shape inference, and which free dimensions each shape depends on."""

from collections.abc import Iterable

from onnx import ModelProto, shape_inference

from ortdoctor.schema.graph import Graph, Node

_NONE: frozenset[str] = frozenset()


def with_shapes(model: ModelProto) -> ModelProto:
    """A copy with the types and shapes that onnx can infer; the model itself if it cannot."""
    try:
        # No data_prop: it allocates one entry for each element of a long 1-D tensor.
        return shape_inference.infer_shapes(model)
    except Exception:  # Errors from C++ arrive under several types. ORT will name the fault.
        return model


def shape_sources(graph: Graph, labels: Iterable[str]) -> dict[str, frozenset[str]]:
    """For each tensor, the free dimensions that its shape changes with.

    The graph's inputs must spell their free dimensions with these labels. Where inference gave
    up, a shape is taken to depend on whatever the node's inputs depend on.
    """
    tracer = _Tracer(labels)
    for name in graph.inputs:
        tracer.shapes[name] = tracer.of_known_axes(graph.value(name).shape or ())
    if tracer.symbols:
        tracer.trace(graph)
    return tracer.shapes


class _Tracer:
    def __init__(self, labels: Iterable[str]) -> None:
        self.symbols = {label: frozenset([label]) for label in labels}
        self.shapes: dict[str, frozenset[str]] = {}
        self.contents: dict[str, frozenset[str]] = {}
        """The same for a tensor's values, where they come from a Shape or Size node."""

    def of_known_axes(self, shape: Iterable[int | str | None]) -> frozenset[str]:
        return _NONE.union(*(self.symbols.get(d, _NONE) for d in shape if isinstance(d, str)))

    def trace(self, graph: Graph) -> None:
        for node in graph.nodes:
            reads = node.reads()
            from_shapes = _NONE.union(*(self.shapes.get(name, _NONE) for name in reads))
            from_contents = _NONE.union(*(self.contents.get(name, _NONE) for name in reads))
            for body in node.subgraphs.values():
                for name in body.inputs:
                    self._assign(body, name, from_shapes | from_contents)
                self.trace(body)
            for name in node.outputs:
                self._assign(graph, name, from_shapes | from_contents)
                self._pass_contents(graph, node, name, from_shapes, from_contents)

    def _assign(self, graph: Graph, name: str, inherited: frozenset[str]) -> None:
        shape = graph.value(name).shape
        if shape is None:
            self.shapes[name] = inherited
            return
        known = self.of_known_axes(shape)
        unknown = [d for d in shape if not isinstance(d, int) and d not in self.symbols]
        for symbol in filter(None, unknown):
            self.symbols[symbol] = inherited - known or inherited
        self.shapes[name] = known | inherited if unknown else known

    def _pass_contents(
        self, graph: Graph, node: Node, name: str, shapes: frozenset[str], contents: frozenset[str]
    ) -> None:
        if node.op_type in ("Shape", "Size"):
            self.contents[name] = shapes
        elif contents and len(graph.value(name).shape or ()) <= 1:
            self.contents[name] = contents
