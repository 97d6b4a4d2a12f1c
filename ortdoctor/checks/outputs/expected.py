"""Outputs that are not those of --expected."""

from collections.abc import Iterator

from ortdoctor.checks.evidence import Evidence
from ortdoctor.checks.outputs.wording import details_of
from ortdoctor.checks.registry import Observation, rule
from ortdoctor.schema.finding import Remedy
from ortdoctor.schema.measurement import UNBOUNDED
from ortdoctor.words import percent, quoted

_ADVICE = {
    "float32": "Export in evaluation mode, and heed the exporter's warnings about traced values. "
    "Check that both got the same inputs.",
    "float16": "Check the float32 model the same way. If it passes, `ortdoctor compare` on the "
    "two names the nodes to keep in float32.",
    "quantized": "Check the float model the same way. If it passes, `ortdoctor compare` on the "
    "two names the nodes to leave unquantized.",
}
_WORTH_A_NOTE = 0.01


@rule("unexpected-output")
def unexpected_output(evidence: Evidence) -> Iterator[Observation]:
    if not evidence.outputs or not (expected := evidence.outputs.expected):
        return
    worst = expected.mismatch or max(expected.errors, key=lambda error: error.of_worst_part)
    if not expected.mismatch and worst.of_worst_part <= _WORTH_A_NOTE:
        return
    details = details_of(worst)
    if evidence.outputs.sample_count > 1:
        details.append(f"The worst sample is {quoted(worst.worst_sample)}.")
    how = "" if worst.of_worst_part >= UNBOUNDED else f" by {percent(worst.of_worst_part)}"
    message = f"{quoted(worst.name)} differs from the expected output{how}"
    if not expected.mismatch:
        message += f", which rounding in this {expected.precision} model can explain"
    yield Observation(
        f"The output {message}.",
        basis="measured",
        severity="error" if expected.mismatch else "note",
        details=details,
        tensors=[worst.name],
        remedy=Remedy(_ADVICE[expected.precision]),
        cost=1e3,  # Below the findings that name its cause.
    )
