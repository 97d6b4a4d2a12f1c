"""What the times in someone else's profile show."""

from collections.abc import Iterator

from ortdoctor.checks.field.weighing import COSTLY_SHARE
from ortdoctor.checks.registry import Observation, rule
from ortdoctor.schema.evidence import Evidence
from ortdoctor.schema.finding import Remedy
from ortdoctor.schema.providers import provider_label
from ortdoctor.schema.words import duration

_SLOW_RATIO = 2
_NOTICEABLE_MS = 10


def _stalls(slow_ms: float, usual_ms: float) -> bool:
    return slow_ms >= max(_SLOW_RATIO * usual_ms, usual_ms + _NOTICEABLE_MS)


@rule("slow-new-shape")
def new_shape(evidence: Evidence) -> Iterator[Observation]:
    slow = [s for s in evidence.logs if _stalls(s.new_shape_ms or 0, s.same_shape_ms or 0)]
    for session in sorted(slow, key=lambda s: s.new_shape_ms or 0)[-1:]:
        provider = next(iter(session.providers), "cpu")
        yield Observation(
            f"On {provider_label(provider)}, a run took {duration(session.new_shape_ms or 0)} "
            f"after a change of shape, and {duration(session.same_shape_ms or 0)} when the same "
            "shape came again.",
            basis="measured",
            provider=provider,
            remedy=Remedy(
                "Pad the inputs to a few fixed sizes, with one session for each. On TensorRT, set "
                "`trt_profile_min_shapes` and `trt_profile_max_shapes` to cover them all."
            ),
            cost=_SLOW_RATIO,
        )


def _costly_on_cpu(evidence: Evidence, op_type: str, advice: str) -> Iterator[Observation]:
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


@rule("slow-quantized-kernel")
def conv_integer(evidence: Evidence) -> Iterator[Observation]:
    advice = "Quantize again with Conv left in float, or statically with uint8 activations."
    yield from _costly_on_cpu(evidence, "ConvInteger", advice)


@rule("slow-operator")
def slow_operators(evidence: Evidence) -> Iterator[Observation]:
    for op_type in ("STFT", "Einsum"):
        advice = "Run `ortdoctor fix MODEL -o OUT`, which tries a faster spelling."
        yield from _costly_on_cpu(evidence, op_type, advice)
    yield from _costly_on_cpu(evidence, "ZipMap", "Convert the model again without ZipMap.")
