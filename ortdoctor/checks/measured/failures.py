"""Runs that did not finish, and timings that cannot be trusted."""

from collections.abc import Iterator

from ortdoctor.checks.registry import Observation, rule
from ortdoctor.schema.evidence import Evidence
from ortdoctor.schema.finding import Remedy
from ortdoctor.schema.measurement import Failure, Run
from ortdoctor.schema.providers import provider_label
from ortdoctor.schema.words import listed, quoted, shape_text

_OUTCOMES = {
    "error": "failed",
    "crash": "crashed",
    "timeout": "did not finish in time",
    "memory": "needed too much memory",
}
_ADVICE = {
    "error": "Give inputs that the model accepts, with `--shape`, `--dim` or `--inputs`.",
    "crash": "Try another release with `--ort`. If it crashes too, report it to ONNX Runtime.",
    "timeout": "If the model is merely slow, raise `--budget`; otherwise look for an endless Loop.",
    "memory": "Give smaller inputs, with `--shape` or `--inputs`.",
}


@rule("run-failed")
def run_failed(evidence: Evidence) -> Iterator[Observation]:
    failed = {run.provider: run for run in reversed(evidence.runs) if run.failure}
    for run in failed.values():
        if run.failure and not _is_explained_elsewhere(run, run.failure, evidence):
            yield _observed(run, run.failure, evidence)


def _is_explained_elsewhere(run: Run, failure: Failure, evidence: Evidence) -> bool:
    refused = failure is evidence.load_failure and failure.kind in ("error", "crash")
    return refused or run.fell_back


def _observed(run: Run, failure: Failure, evidence: Evidence) -> Observation:
    guessed = run.provider == "cpu" and all(
        scenario.source == "chosen" for scenario in evidence.measurements.scenarios
    )
    shapes = listed([f"{quoted(name)} {shape_text(shape)}" for name, shape in run.shapes.items()])
    whose = "the inputs that ortdoctor chose" if guessed else "these inputs"
    advice = _ADVICE[failure.kind]
    if run.provider != "cpu" and failure.kind == "error":
        advice = "The same inputs run on the CPU, so the provider is at fault. Try another release."
    elif failure.kind == "error" and _leaves_nothing_to_guess(evidence):
        guessed = False
        advice = "The inputs have the declared shapes, so the model is most likely faulty. "
        advice += "Export it again, or try real values with `--inputs`."
    return Observation(
        f"On {provider_label(run.provider)}, {failure.stage} {_OUTCOMES[failure.kind]}, so the "
        "model was not timed.",
        basis="measured",
        # Inputs that we made up may be the only thing wrong.
        severity="note" if guessed and failure.kind == "error" else None,
        provider=run.provider,
        details=[f"It was given {whose}: {shapes}."] if shapes else [],
        quote=failure.message,
        remedy=Remedy(advice),
        cost=float("inf"),
    )


def _leaves_nothing_to_guess(evidence: Evidence) -> bool:
    """Integers can be out of range, but floats of a fixed shape seldom make a run fail."""
    facts = evidence.model.facts if evidence.model else None
    if facts is None or facts.free_dimensions:
        return False
    return all(info.shape is not None and info.dtype.startswith("float") for info in facts.inputs)


@rule("busy-machine")
def busy_machine(evidence: Evidence) -> Iterator[Observation]:
    if evidence.measurements.disturbed:
        yield Observation(
            f"Other programs took up to {evidence.measurements.busy_share:.0%} of the CPU during "
            "the measurements, so the times are too high and small differences are hidden.",
            basis="measured",
            remedy=Remedy("Run this again on an idle machine."),
            cost=1000,
        )
