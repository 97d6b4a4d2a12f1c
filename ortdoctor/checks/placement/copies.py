"""The data that crosses between the host and a device."""

from collections.abc import Iterator

from ortdoctor.checks.evidence import Evidence
from ortdoctor.checks.placement.cpu_nodes import bytes_per_run, remedy_for, working_node_count
from ortdoctor.checks.registry import Observation, rule
from ortdoctor.providers.registry import provider_label
from ortdoctor.schema.finding import Remedy
from ortdoctor.schema.placement import Copy, Placement
from ortdoctor.words import counted, listed, tallied

# A few small copies cost microseconds. These many, or this much, start to show in a run.
_MANY_COPIES = 10
_MANY_BYTES = 1_000_000


@rule("host-device-copies")
def host_device_copies(evidence: Evidence) -> Iterator[Observation]:
    for provider, placement in evidence.placement.items():
        if count := placement.memcpy_count:
            costly = _costly_apart_from_fallback(placement)
            yield Observation(
                f"{provider_label(provider)} adds {counted(count, 'Memcpy node')} between host and "
                f"GPU{bytes_per_run(placement.copies)}{_causes(placement.copies)}.",
                basis=placement.basis,
                severity="warning" if costly else "note",
                provider=provider,
                details=_details(placement.copies),
                tensors=[copy.tensor for copy in placement.copies],
                extent=count,
                remedy=_remedy(placement, evidence, costly),
                cost=1 + min(0.005 * count, 0.1),
                minor=True,
            )


def _costly_apart_from_fallback(placement: Placement) -> bool:
    """Where fallback causes most of the copies, the finding on those nodes is the warning."""
    own, count = placement.copies, placement.memcpy_count
    if working_node_count(placement):
        own = [copy for copy in own if copy.cause not in ("fallback", "unknown")]
        count = len(own)
        if 2 * count <= placement.memcpy_count:
            return False
    stalls_a_loop = any(copy.in_loop and copy.direction == "to-host" for copy in own)
    byte_count = sum(copy.byte_count or 0 for copy in own)
    return count >= _MANY_COPIES or byte_count >= _MANY_BYTES or stalls_a_loop


def _causes(copies: list[Copy]) -> str:
    phrases = {
        "fallback": "around nodes that fall back to the CPU",
        "shape-arithmetic": "for sizes that the GPU computes with",
        "host-input": "for GPU results that a node reads on the host",
    }
    counts = {text: sum(copy.cause == cause for copy in copies) for cause, text in phrases.items()}
    present = {text: count for text, count in counts.items() if count}
    if list(present.values()) == [len(copies)]:
        return f", {next(iter(present))}"
    parts = [f"{count:,} {text}" for text, count in present.items()]
    return f": {listed(parts)}" if parts else ""


def _details(copies: list[Copy]) -> list[str]:
    details = []
    if to_host := [copy for copy in copies if copy.direction == "to-host"]:
        details.append(f"Copies to the host, which each wait for the GPU: {len(to_host):,}.")
    if readers := [copy.op_type for copy in copies if copy.cause == "host-input"]:
        details.append(f"The nodes that read a GPU result on the host: {tallied(readers)}.")
    if looped := sum(copy.in_loop for copy in copies):
        details.append(f"Copies on every turn of a Loop or Scan: {looped:,}.")
    return details


def _remedy(placement: Placement, evidence: Evidence, costly: bool) -> Remedy | None:
    if not costly:
        return None
    for cure in placement.cures:
        if cure.kind == "fixed-shape" and 2 * cure.memcpy_count <= placement.memcpy_count:
            return remedy_for(cure, placement, evidence)
    if evidence.model is None:
        return Remedy("Give the model too, with `--model`, to learn the cause of each copy.")
    return Remedy("Compute sizes and conditions in your own code, and pass them as inputs.")
