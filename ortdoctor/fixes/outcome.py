"""The figures and warnings with which a fixed model is set beside its original."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from statistics import median

from ortdoctor.fixes.saving import stored_bytes
from ortdoctor.fixes.transform import Transform
from ortdoctor.fixes.versions import opset_of
from ortdoctor.model.walk import all_nodes
from ortdoctor.runtime.session import InMemory
from ortdoctor.schema.fix import FixOutcome, ModelSummary, Proof
from ortdoctor.schema.measurement import Speedup
from ortdoctor.schema.placement import Placement
from ortdoctor.schema.words import listed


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
    # The ratio pairs the rounds. On an unsteady machine, a second median could contradict it.
    outcome.after.median_ms = outcome.before.median_ms / speedup.ratio


def proof_warnings(proof: Proof | None) -> list[str]:
    if proof and (proof.regional or proof.verdict == "inconclusive"):
        return [f"The outputs themselves are not proven equal. {proof.method}"]
    return []


def cautions(transforms: Collection[Transform]) -> list[str]:
    names = defaultdict(list)
    lifted = {transform.lifts_caution_of for transform in transforms}
    for transform in transforms:
        if transform.id not in lifted:
            names[transform.caution].append(f"`{transform.id}`")
    return [
        f"{'Each of ' * (len(ids) > 1)}{listed(ids, len(ids))} {caution}."
        for caution, ids in names.items()
        if caution
    ]
