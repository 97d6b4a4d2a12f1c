"""The graph that ORT would partition, from a CPU session of the model."""

from collections.abc import Mapping, Sequence
from functools import cached_property

from onnx import ModelProto

from ortdoctor.model.convert import to_graph, typed_value
from ortdoctor.model.dimensions import with_input_shapes
from ortdoctor.model.graph import Graph, Node
from ortdoctor.model.names import name_nodes
from ortdoctor.model.shapes import with_shapes
from ortdoctor.model.skeleton import Skeleton
from ortdoctor.model.walk import all_graphs
from ortdoctor.ort.client import Worker
from ortdoctor.ort.saved_graphs import optimized_graph
from ortdoctor.placement.islands import RunShapes
from ortdoctor.placement.partition import TypedGraph
from ortdoctor.placement.restore import Original, has_expanded_functions, restored
from ortdoctor.placement.signatures import signatures_of
from ortdoctor.placement.tables import Signature, Table


class OptimizedModel:
    """A model after ORT's basic optimizations. Raises WorkerError if the CPU cannot load it."""

    def __init__(
        self, worker: Worker, source: Skeleton, original: Original, saved: ModelProto | None = None
    ) -> None:
        self._worker, self._source, self._original = worker, source, original
        self._proto = saved or optimized_graph(worker, source, "basic")
        self.ort_version = worker.info.ort_version

    def at_shapes(self, shapes: Mapping[str, Sequence[int]]) -> "OptimizedModel":
        fixed = Skeleton(with_input_shapes(self._source.proto, shapes), self._source.data_folder)
        return OptimizedModel(self._worker, fixed, self._original)

    @cached_property
    def typed(self) -> TypedGraph:
        """With every function node whole."""
        return TypedGraph(restored(self._saved, self._original, lambda _: True))

    def typed_for(self, table: Table) -> TypedGraph:
        """With the functions expanded that neither this provider nor the CPU has a kernel for."""
        if not self._has_expanded_functions:
            return self.typed

        def claimed(node: Node) -> bool:
            return table.kernel(self._file_signatures[node]) is not None

        return TypedGraph(restored(self._saved, self._original, claimed))

    def inferred_shapes(self) -> RunShapes:
        found: dict[str, tuple[int, ...]] = {}
        for graph in all_graphs(with_shapes(self._proto).graph):
            found |= {tensor.name: tuple(tensor.dims) for tensor in graph.initializer}
            for info in (*graph.input, *graph.value_info, *graph.output):
                if (shape := typed_value(info.type).fixed_shape) is not None:
                    found[self._original.narrowed(info.name)] = shape
        return found

    @cached_property
    def _saved(self) -> Graph:
        name_nodes(self._proto.graph)
        return to_graph(self._proto)

    @cached_property
    def _has_expanded_functions(self) -> bool:
        return has_expanded_functions(self._saved)

    @cached_property
    def _file_signatures(self) -> dict[Node, Signature]:
        return signatures_of(self._original.graph)
