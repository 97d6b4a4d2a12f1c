"""The costs that a steady-state benchmark hides: creation, the first run and a new shape."""

from collections.abc import Iterator
from typing import NamedTuple

from ortdoctor.checks.commands import fix_command, freeze_command
from ortdoctor.checks.registry import Observation, model_rule, rule
from ortdoctor.checks.wording import bucket_advice
from ortdoctor.schema.evidence import Evidence
from ortdoctor.schema.finding import Remedy, Severity
from ortdoctor.schema.measurement import SessionConfig, ShapeStudy
from ortdoctor.schema.model import Model
from ortdoctor.schema.providers import provider_label
from ortdoctor.schema.words import duration, quoted

_CAUSES = {
    "cpu": "It allocates memory and plans where each tensor goes.",
    "cuda": "It loads CUDA's kernels, allocates GPU memory, and has cuDNN plan each Conv.",
    "directml": "It compiles the nodes whose shapes are not fixed, and allocates GPU memory.",
    "webgpu": "It compiles a shader for each node.",
    "tensorrt": "It builds engines; `trt_engine_cache_enable` keeps them for the next start.",
}


class _Phases(NamedTuple):
    provider: str
    load_ms: float
    first_ms: float
    steady_ms: float


def _phases(evidence: Evidence) -> list[_Phases]:
    """Each provider's first run that was timed, or in a triage its first profile."""
    if evidence.logs:
        sent = {
            p.provider: _Phases(p.provider, p.load_ms or 0, p.first_run_ms, p.run_ms)
            for p in reversed(evidence.measurements.profiles)
            if p.first_run_ms and p.run_ms
        }
        return list(sent.values())
    timed = {
        run.provider: _Phases(run.provider, run.load_ms or 0, run.first_run_ms, run.median_ms)
        for run in reversed(evidence.runs)
        if run.first_run_ms and run.median_ms
    }
    return list(timed.values())[::-1]


def _severity(evidence: Evidence, provider: str, costly: bool) -> Severity:
    """One slow run on a busy machine or an emulated GPU proves little."""
    emulated = any(run.software_device for run in evidence.runs if run.provider == provider)
    return "warning" if costly and not emulated and not evidence.measurements.disturbed else "note"


@rule("slow-first-run")
def slow_first_run(evidence: Evidence) -> Iterator[Observation]:
    for provider, _, first_ms, steady_ms in _phases(evidence):
        if first_ms >= 3 * steady_ms and first_ms - steady_ms >= 20:
            ratio = first_ms / steady_ms
            yield Observation(
                f"On {provider_label(provider)}, the first run takes {duration(first_ms)}, "
                f"{ratio:.0f}x as long as later ones.",
                basis="measured",
                severity=_severity(evidence, provider, ratio >= 5 and first_ms >= 100),
                provider=provider,
                details=[_CAUSES[provider]] if provider in _CAUSES else [],
                remedy=Remedy(
                    "Run the model once at start-up, at each shape that you use.",
                    config=SessionConfig(provider),
                ),
            )


@rule("slow-session-creation")
def slow_session_creation(evidence: Evidence) -> Iterator[Observation]:
    for provider, load_ms, _, steady_ms in _phases(evidence):
        if load_ms >= 1000 and load_ms >= 10 * steady_ms:
            advice, command = "Create the session once, reuse it, and keep it out of timings.", []
            if evidence.model and provider == "cpu":
                command = fix_command(evidence.model, evidence, "--save-optimized", "basic")
                advice += " A graph that is saved already optimized may load sooner."
            yield Observation(
                f"On {provider_label(provider)}, creating the session takes {duration(load_ms)}, "
                f"as long as {load_ms / steady_ms:,.0f} runs.",
                basis="measured",
                severity=_severity(evidence, provider, load_ms >= 10_000),
                provider=provider,
                remedy=Remedy(advice, command),
            )


@model_rule("slow-new-shape")
def slow_new_shape(model: Model, evidence: Evidence) -> Iterator[Observation]:
    for study in evidence.measurements.shape_studies:
        steady_ms = (study.steady_ms + study.new_steady_ms) / 2
        each_change = (
            study.alternating_ms >= 2 * steady_ms and study.alternating_ms >= steady_ms + 2
        )
        # Noise only adds time, so two quick changes of shape refute a slow alternation.
        each_change &= (study.new_shape_ms + study.return_ms) / 2 >= 1.5 * steady_ms
        once = study.new_shape_ms >= max(3 * study.new_steady_ms, study.new_steady_ms + 20)
        once &= not evidence.measurements.disturbed  # It rests on a single run.
        if not each_change and not once:
            continue
        ratio = (
            study.alternating_ms / steady_ms
            if each_change
            else study.new_shape_ms / study.new_steady_ms
        )
        advice = "Pad inputs to a few sizes, and run each once at start-up."
        if each_change:
            advice = "Pad inputs to one size, or to a few sizes with a session for each."
        when = "after each change" if each_change else "at each new size"
        yield Observation(
            f"On {provider_label(study.provider)}, a run takes {ratio:.1f}x as long "
            f"{when} of {quoted(study.dimension)}.",
            basis="measured",
            severity=_severity(evidence, study.provider, costly=True),
            provider=study.provider,
            details=[
                _sequence(study),
                *_conv_details(model, evidence, study),
                *bucket_advice(evidence),
            ],
            remedy=Remedy(advice, freeze_command(model, evidence), SessionConfig(study.provider)),
            cost=ratio if each_change else 1.5,
        )


def _sequence(study: ShapeStudy) -> str:
    old, new = study.sizes
    return (
        f"Steady at {old}: {duration(study.steady_ms)}. First at {new}: "
        f"{duration(study.new_shape_ms)}, then {duration(study.new_steady_ms)}. Back at {old}: "
        f"{duration(study.return_ms)}. Alternating: {duration(study.alternating_ms)}."
    )


def _conv_details(model: Model, evidence: Evidence, study: ShapeStudy) -> list[str]:
    if study.provider != "cuda":
        return []
    lines = [
        f"{d.conv_count} Convs depend on it, {d.depthwise_count} of them depthwise."
        for d in model.facts.free_dimensions
        if d.label == study.dimension and d.conv_count
    ]
    searches = (t for t in evidence.measurements.trials if t.option == "conv-search")
    return lines + [f"{t.title}: {t.speedup.ratio:.2f}x the speed." for t in searches if t.speedup]
