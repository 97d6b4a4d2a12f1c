"""How much of a graph DirectML can compile ahead of time, which needs fixed shapes."""

from functools import cache

from ortdoctor.placement.folding import can_fold
from ortdoctor.placement.partition import Partition, at_positions
from ortdoctor.placement.shape_arithmetic import SHAPE_READERS
from ortdoctor.placement.tables import all_rows, operator_key
from ortdoctor.schema.graph import Graph, Node
from ortdoctor.schema.operator_kinds import DATA_DEPENDENT
from ortdoctor.schema.placement import Fusion

_NEVER_FUSED = {"RNN", "GRU", "LSTM", "NonZero", "ConcatFromSequence", "If", *SHAPE_READERS}
_FUSED_ONLY_WITH_TWO_INPUTS = {"Sum", "Mean", "Max", "Min"}
# The inputs that DirectML reads on the host decide the output's shape, except for these.
_SHAPE_PRESERVING = {"Clip", "CumSum", "Trilu", "If"}


def fusion(partition: Partition, *, has_free_dimensions: bool) -> Fusion:
    graph = partition.typed.graph
    now = _Tracer(partition).count(graph)
    fixed = _Tracer(partition, *graph.inputs).count(graph) if has_free_dimensions else None
    return Fusion(len(partition.on_gpu), now, fixed)


class _Tracer:
    """Follows which tensors have a shape, or a value, that is known when the session is created."""

    def __init__(self, partition: Partition, *fixed_inputs: str) -> None:
        self.on_gpu = partition.on_gpu
        self.static = {"", *fixed_inputs}
        self.constant = {""}

    def count(self, graph: Graph) -> int:
        self.constant.update(graph.constants)
        self.static.update(graph.constants)
        self.static.update(n for n in graph.inputs if graph.value(n).fixed_shape is not None)
        total = 0
        for node in graph.nodes:
            for body in node.subgraphs.values():
                total += self.count(body)
            if self._folds(node):
                self.constant.update(node.outputs)
                self.static.update(node.outputs)
                total += node in self.on_gpu
            elif self._gives_static_shapes(node) or _has_fixed_shapes(graph, node):
                self.static.update(node.outputs)
                total += self._fuses(node)
        return total

    def _folds(self, node: Node) -> bool:
        if node.op_type in SHAPE_READERS:
            return self.static.issuperset(node.inputs)
        return self.constant.issuperset(node.inputs) and can_fold(node)

    def _gives_static_shapes(self, node: Node) -> bool:
        if node.subgraphs:
            results = (name for body in node.subgraphs.values() for name in body.outputs)
            return node.op_type == "If" and self.static.issuperset(results)
        sizes = _size_inputs(node.domain, node.op_type)
        return (
            self.static.issuperset(node.inputs)
            and node.op_type not in DATA_DEPENDENT
            and (not sizes or self.constant.issuperset(at_positions(node.inputs, sizes)))
        )

    def _fuses(self, node: Node) -> bool:
        kernel = self.on_gpu.get(node)
        return (
            kernel is not None
            and node.op_type not in _NEVER_FUSED
            and (node.op_type not in _FUSED_ONLY_WITH_TWO_INPUTS or len(node.inputs) == 2)
            and self.static.issuperset(node.inputs)
            and self.constant.issuperset(at_positions(node.inputs, kernel.host_inputs))
        )


def _has_fixed_shapes(graph: Graph, node: Node) -> bool:
    for name in filter(None, node.outputs):
        shape = graph.value(name).shape
        if shape is None or None in shape or str in map(type, shape):
            return False
    return True


@cache
def _size_inputs(domain: str, op_type: str) -> tuple[int, ...]:
    rows = (
        () if op_type in _SHAPE_PRESERVING else all_rows("directml", operator_key(domain, op_type))
    )
    return tuple({position for row in rows for position in row.kernel.host_inputs})
