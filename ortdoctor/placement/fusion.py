"""How much of a graph a provider can compile ahead of time, which needs fixed shapes."""

from ortdoctor.model.graph import Node
from ortdoctor.model.operator_kinds import SHAPE_READERS
from ortdoctor.placement.folding import Folding
from ortdoctor.placement.partition import Partition, at_positions
from ortdoctor.placement.tables import Kernel
from ortdoctor.providers.provider import Provider
from ortdoctor.schema.placement import Fusion


def fusion(provider: Provider, partition: Partition, when_fixed: Folding | None) -> Fusion:
    """`when_fixed` is None for a model without free dimensions."""

    def count(known: Folding) -> int:
        placed = partition.on_gpu.items()
        return sum(
            node in known.folded or _fuses(provider, node, kernel, known) for node, kernel in placed
        )

    now = Folding(partition.typed, fixed_inputs=False)
    return Fusion(len(partition.on_gpu), count(now), count(when_fixed) if when_fixed else None)


def _fuses(provider: Provider, node: Node, kernel: Kernel, known: Folding) -> bool:
    return (
        known.static.issuperset(node.inputs)
        and known.static.issuperset(node.outputs)
        and node.op_type not in provider.never_compiled
        and node.op_type not in SHAPE_READERS
        and (node.op_type not in provider.compiled_with_two_inputs or len(node.inputs) == 2)
        and known.constant.issuperset(at_positions(node.inputs, kernel.host_inputs))
    )
