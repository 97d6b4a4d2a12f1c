"""Sets each operator's time against its arithmetic and its bytes, whatever the operator is."""

from collections.abc import Iterator

from ortdoctor.checks.evidence import Evidence
from ortdoctor.checks.registry import Observation, model_rule
from ortdoctor.checks.weighing import COSTLY_SHARE, cpu_profile
from ortdoctor.model.graph import Model
from ortdoctor.schema.finding import Remedy
from ortdoctor.schema.measurement import NodeCost, Profile
from ortdoctor.words import counted, duration, listed

_FAR, _FAR_ON_A_BUSY_MACHINE = 8, 30
_NEAR = 1.7
_MOSTLY = 0.8
_SHORTEST_MS = 0.2
_OWN_RULES = ("ConvInteger", "MatMulNBits", "DequantizeLinear")
_ADVICE = {
    "Resize": "Its fast paths are for two axes. Resize three as a 2-D Resize and an Expand.",
    "Transpose": "Keep the tensor in one layout, or merge the axes that move together.",
    "Pow": "Write a small whole power as Muls, and a half as Sqrt.",
    "TopK": "Filter first, or ask for fewer values.",
}
_ANY_ADVICE = (
    "Spell the same work with common operators in the source model, or try a newer release of ORT."
)


@model_rule("slow-operator")
def far_from_its_floor(_: Model, evidence: Evidence) -> Iterator[Observation]:
    profile = cpu_profile(evidence)
    if profile is None or "cpu" not in evidence.providers:
        return
    for op_type, nodes in _slow_nodes(profile).items():
        share, ms = sum(node.share for node in nodes), sum(node.ms for node in nodes)
        floor = sum(node.floor_ms or 0 for node in nodes)
        is_sure = not evidence.measurements.disturbed or ms >= _FAR_ON_A_BUSY_MACHINE * floor
        if share >= COSTLY_SHARE and ms >= _SHORTEST_MS:
            yield Observation(
                f"{op_type} takes {share:.0%} of the run, {ms / floor:.0f}x what its arithmetic "
                f"and its bytes need on this machine. That is {duration(ms)} in "
                f"{counted(len(nodes), 'node')}, where {duration(floor)} would do.",
                basis="measured",
                severity="warning" if share >= 2 * COSTLY_SHARE and is_sure else "note",
                provider="cpu",
                nodes=[node.name for node in nodes],
                remedy=Remedy(_advice(op_type, nodes, evidence)),
                cost=1 / max(1 - share, 0.05),
            )


def _slow_nodes(profile: Profile) -> dict[str, list[NodeCost]]:
    found: dict[str, list[NodeCost]] = {}
    for node in profile.nodes:
        if node.floor_ms and node.ms >= _FAR * node.floor_ms and node.op_type not in _OWN_RULES:
            found.setdefault(node.op_type, []).append(node)
    return found


def _advice(op_type: str, nodes: list[NodeCost], evidence: Evidence) -> str:
    assert evidence.model
    names, graph = {node.name for node in nodes}, evidence.model.graph
    ranks = {len(g.value(n.input(0)).shape or ()) for g, n in graph.walk() if n.name in names}
    return (
        _ANY_ADVICE if op_type == "Resize" and 5 not in ranks else _ADVICE.get(op_type, _ANY_ADVICE)
    )


@model_rule("near-the-limit")
def near_the_limit(_: Model, evidence: Evidence) -> Iterator[Observation]:
    profile, fix = cpu_profile(evidence), evidence.fix
    if profile is None or "cpu" not in evidence.providers or (fix and fix.status == "available"):
        return
    near = [
        cost
        for cost in profile.operators
        if cost.floor_ms and cost.ms <= _NEAR * cost.floor_ms and cost.share >= COSTLY_SHARE / 3
    ]
    if (share := sum(cost.share for cost in near)) >= _MOSTLY and profile.kernel_ms >= 1:
        tried = "no rewrite gained" if fix else "no kernel can be made much faster"
        yield Observation(
            f"{share:.0%} of the run is in {listed([cost.op_type for cost in near], 3)}, near what "
            f"this CPU can multiply and move, and {tried}. Only less work or fewer bits will help.",
            basis="measured",
            provider="cpu",
        )
