"""Nodes that stop a model from loading, because the CPU provider has no kernel for them."""

from ortdoctor.placement.partition import TypedGraph
from ortdoctor.placement.reasons import why_no_kernel
from ortdoctor.placement.tables import Table, is_function
from ortdoctor.schema.placement import CpuNode

_OPTIMIZED_AWAY = ("Identity", "Dropout")


def missing_kernels(typed: TypedGraph, cpu: Table) -> list[CpuNode]:
    lacking = {s for s in typed.distinct if not (cpu.cpu_runs(s) or is_function(s))}
    return [
        CpuNode(node.name, node.op_type, *why_no_kernel(cpu, signature))
        for node, signature in typed.signatures.items()
        if signature in lacking and node.op_type not in _OPTIMIZED_AWAY
    ]
