"""What a model returns."""

from collections.abc import Iterator

from ortdoctor.checks.evidence import Evidence
from ortdoctor.checks.registry import Observation, model_rule, rule
from ortdoctor.model.graph import Model
from ortdoctor.providers.registry import provider_label
from ortdoctor.schema.finding import Remedy
from ortdoctor.schema.measurement import UNBOUNDED
from ortdoctor.words import quoted, size

_LARGE_OUTPUT_BYTES = 2_000_000
_DWARFING_RATIO = 100


@rule("provider-output-mismatch")
def provider_output_mismatch(evidence: Evidence) -> Iterator[Observation]:
    for run in evidence.runs:
        if run.outputs_differ and (found := run.output_difference):
            how = (
                f"by {found:.2g} times its largest value"
                if found < UNBOUNDED
                else "by NaN or infinity"
            )
            yield Observation(
                f"{provider_label(run.provider)} gives wrong results: an output differs from "
                f"the CPU's {how}.",
                basis="measured",
                provider=run.provider,
                details=[f"Rounding would explain up to {run.output_tolerance:.2g}."],
                remedy=Remedy(
                    "Confirm it on real data with `--inputs`, and until then use the CPU."
                ),
            )


@model_rule("large-output")
def large_output(model: Model, evidence: Evidence) -> Iterator[Observation]:
    measured = next((run.output_bytes for run in evidence.runs), {})
    declared = {name: model.graph.value(name).byte_count or 0 for name in model.graph.outputs}
    sizes = {
        name: byte_count
        for name, byte_count in (measured or declared).items()
        if byte_count and name not in evidence.measurements.recurrent_state
    }
    if not sizes or sizes[largest := max(sizes, key=sizes.__getitem__)] < _LARGE_OUTPUT_BYTES:
        return
    advice = "Read it in place: in C#, through a Span or an OrtValue, never element by element."
    if sizes[largest] >= _DWARFING_RATIO * min(sizes.values()):
        advice = f"If you do not need it, export without it: it is computed on every run. {advice}"
    yield Observation(
        f"Each run returns {size(sizes[largest])} in {quoted(largest)}.",
        basis="measured" if measured else "static",
        tensors=[largest],
        remedy=Remedy(advice),
    )
