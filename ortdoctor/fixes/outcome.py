"""The figures by which a fixed model is set beside its original."""

from collections.abc import Mapping
from statistics import median

from ortdoctor.fixes.saving import stored_bytes
from ortdoctor.fixes.versions import opset_of
from ortdoctor.model.walk import all_nodes
from ortdoctor.runtime.session import InMemory
from ortdoctor.schema.fix import FixOutcome, ModelSummary
from ortdoctor.schema.measurement import Speedup
from ortdoctor.schema.placement import Placement


def summary_of(source: InMemory, placements: Mapping[str, Placement]) -> ModelSummary:
    return ModelSummary(
        node_count=sum(1 for _ in all_nodes(source.proto.graph.node)),
        file_bytes=stored_bytes(source),
        opset=opset_of(source.proto),
        cpu_node_counts={provider: len(found.cpu_nodes) for provider, found in placements.items()},
        memcpy_counts={provider: found.memcpy_count for provider, found in placements.items()},
    )


def record_race(outcome: FixOutcome, speedup: Speedup) -> None:
    assert outcome.after
    outcome.speedup = speedup
    outcome.before.median_ms = median(speedup.baseline_ms)
    outcome.after.median_ms = median(speedup.candidate_ms)
