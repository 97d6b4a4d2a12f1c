"""Whether a change moves nodes off a GPU, adds copies, or ties the model to ONNX Runtime."""

from collections.abc import Mapping, Sequence

from onnx import ModelProto

from ortdoctor.model.walk import all_nodes
from ortdoctor.placement.tables import has_kernel
from ortdoctor.providers.registry import provider_label
from ortdoctor.schema.placement import Placement
from ortdoctor.words import counted, listed

Placements = Mapping[str, Placement]

_ORT_DOMAIN = "com.microsoft"


def setbacks(before: Placements, after: Placements) -> str:
    """Such as "adds 2 CPU nodes and 4 copies on CUDA"; empty if there are none."""
    found = []
    for provider in (provider for provider in before if provider in after):
        old, new = before[provider], after[provider]
        nodes, copies = _fallbacks(new) - _fallbacks(old), new.memcpy_count - old.memcpy_count
        added = [counted(nodes, "CPU node")] if nodes > 0 else []
        added += [counted(copies, "copy", "copies")] if copies > 0 else []
        found += [f"{listed(added)} on {provider_label(provider)}"] if added else []
    return f"adds {', and '.join(found)}" if found else ""


def runs_everywhere(op_type: str, providers: Sequence[str], ort_version: str) -> bool:
    """Whether all of them, and the CPU that runs the proof, have this com.microsoft operator."""
    kernels = (has_kernel(p, ort_version, _ORT_DOMAIN, op_type) for p in ("cpu", *providers))
    return all(found is True for found in kernels)  # Without a table, it may be missing.


def added_ort_operators(before: ModelProto, after: ModelProto) -> list[str]:
    old, new = (
        {node.op_type for node in all_nodes(p.graph.node) if node.domain.startswith(_ORT_DOMAIN)}
        for p in (before, after)
    )
    return sorted(new - old)


def _fallbacks(placement: Placement) -> int:
    return sum(node.reason != "shape-arithmetic" for node in placement.cpu_nodes)
