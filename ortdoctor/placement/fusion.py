"""How much of a graph DirectML can compile ahead of time, which needs fixed shapes."""

from ortdoctor.placement.folding import Folding
from ortdoctor.placement.partition import Partition, at_positions
from ortdoctor.placement.shape_arithmetic import SHAPE_READERS
from ortdoctor.placement.tables import Kernel
from ortdoctor.schema.graph import Node
from ortdoctor.schema.placement import Fusion

_NEVER_FUSED = {"RNN", "GRU", "LSTM", "NonZero", "ConcatFromSequence", "If", *SHAPE_READERS}
_FUSED_ONLY_WITH_TWO_INPUTS = {"Sum", "Mean", "Max", "Min"}


def fusion(partition: Partition, when_fixed: Folding | None) -> Fusion:
    """`when_fixed` is None for a model without free dimensions."""

    def count(known: Folding) -> int:
        placed = partition.on_gpu.items()
        return sum(node in known.folded or _fuses(node, kernel, known) for node, kernel in placed)

    now = Folding(partition.typed, fixed_inputs=False)
    return Fusion(len(partition.on_gpu), count(now), count(when_fixed) if when_fixed else None)


def _fuses(node: Node, kernel: Kernel, known: Folding) -> bool:
    return (
        known.static.issuperset(node.inputs)
        and known.static.issuperset(node.outputs)
        and node.op_type not in _NEVER_FUSED
        and (node.op_type not in _FUSED_ONLY_WITH_TWO_INPUTS or len(node.inputs) == 2)
        and known.constant.issuperset(at_positions(node.inputs, kernel.host_inputs))
    )
