"""Lets the measurements, where there are any, decide how much a fault matters."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ortdoctor.checks.evidence import Evidence
from ortdoctor.checks.registry import Observation
from ortdoctor.model.graph import Graph, Node
from ortdoctor.schema.finding import Remedy, Severity
from ortdoctor.schema.measurement import Profile

NEGLIGIBLE_SHARE = 0.03
COSTLY_SHARE = 0.15
_NEGLIGIBLE_MS = 0.02


def cpu_profile(evidence: Evidence) -> Profile | None:
    return next((p for p in evidence.measurements.profiles if p.provider == "cpu"), None)


def weighed(
    seen: Observation, nodes: Sequence[Node], graph: Graph, evidence: Evidence
) -> Iterator[Observation]:
    """`seen`, about nodes that are slow on the CPU: a note, or nothing, if they cost little."""
    if not nodes or "cpu" not in evidence.providers:
        return
    seen = replace(seen, provider="cpu", nodes=[node.name for node in nodes])
    profile = cpu_profile(evidence)
    if profile is None:
        yield seen
    elif (share := _share(nodes, evidence.executed or graph, profile)) >= NEGLIGIBLE_SHARE:
        run_ms = evidence.runs[0].median_ms if evidence.runs else None
        costly = share >= COSTLY_SHARE and (run_ms is None or share * run_ms >= _NEGLIGIBLE_MS)
        yield replace(
            seen,
            message=f"{seen.message} That is about {share:.0%} of the run.",
            basis="measured",
            severity="warning" if costly else "note",
            cost=1 + share * (seen.cost - 1),
        )


def _share(nodes: Sequence[Node], executed: Graph, profile: Profile) -> float:
    """A profile lists its costliest nodes only. Any other counts as the mean of its kind."""
    listed = {(cost.name, cost.op_type): cost.share for cost in profile.nodes}
    unlisted_share = {cost.op_type: cost.share for cost in profile.operators}
    unlisted_count = Counter(node.op_type for _, node in executed.walk())
    for (_, op_type), share in listed.items():
        unlisted_share[op_type] = max(0.0, unlisted_share.get(op_type, 0) - share)
        unlisted_count[op_type] -= 1

    total = sum(listed.get((node.name, node.op_type), 0) for node in nodes)
    others = Counter(node.op_type for node in nodes if (node.name, node.op_type) not in listed)
    for op_type, count in others.items():
        total += unlisted_share.get(op_type, 0) * count / max(count, unlisted_count[op_type])
    return min(total, 1.0)


def kept_by_ort(nodes: Sequence[Node], evidence: Evidence) -> list[Node] | None:
    """Those that ORT did not fuse or fold away; None if the model was not profiled."""
    if evidence.executed is None:
        return None
    executed = {(node.name, node.op_type) for _, node in evidence.executed.walk()}
    return [node for node in nodes if (node.name, node.op_type) in executed]


def timing_severity(evidence: Evidence, provider: str, costly: bool) -> Severity:
    """One slow run on a busy machine or an emulated GPU proves little."""
    emulated = any(run.software_device for run in evidence.runs if run.provider == provider)
    return "warning" if costly and not emulated and not evidence.measurements.disturbed else "note"


def costly_in_sent_profile(evidence: Evidence, op_type: str, advice: str) -> Iterator[Observation]:
    """With the model at hand, its own rules know more."""
    costs = [
        cost.share
        for profile in ([] if evidence.model else evidence.measurements.profiles)
        for cost in profile.operators
        if (cost.op_type, cost.provider) == (op_type, "cpu")
    ]
    if (share := max(costs, default=0)) >= COSTLY_SHARE:
        yield Observation(
            f"{op_type} takes {share:.0%} of the run, and its CPU kernel is known to be slow.",
            basis="measured",
            provider="cpu",
            remedy=Remedy(advice),
            cost=1 + share,
        )
