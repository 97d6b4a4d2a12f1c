"""Shape inference, and which free dimensions each shape depends on."""

from collections.abc import Iterable

from onnx import ModelProto, shape_inference

from ortdoctor.model.graph import Graph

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
        """The same for the values of scalars and vectors, which can become another's shape."""

    def of_known_axes(self, shape: Iterable[int | str | None]) -> frozenset[str]:
        return _NONE.union(*(self.symbols.get(d, _NONE) for d in shape if isinstance(d, str)))

    def trace(self, graph: Graph) -> None:
        for node in graph.nodes:
            inherited = _NONE
            for name in node.reads():
                inherited = inherited.union(self.shapes.get(name, ()), self.contents.get(name, ()))
            for body in node.subgraphs.values():
                for name in body.inputs:
                    self._assign(body, name, inherited)
                self.trace(body)
            for name in node.outputs:
                self._assign(graph, name, inherited)
                if len(graph.value(name).shape or ()) <= 1:
                    self.contents[name] = inherited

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
