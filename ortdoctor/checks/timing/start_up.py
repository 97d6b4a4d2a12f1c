"""The costs that a steady-state benchmark hides: creating the session, and the first run."""

from collections.abc import Iterator
from typing import NamedTuple

from ortdoctor.checks.commands import trade_off
from ortdoctor.checks.evidence import Evidence
from ortdoctor.checks.registry import Observation, rule
from ortdoctor.checks.weighing import timing_severity
from ortdoctor.providers.registry import get_provider, provider_label
from ortdoctor.schema.finding import Remedy
from ortdoctor.schema.measurement import SessionConfig
from ortdoctor.words import duration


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


@rule("slow-first-run")
def slow_first_run(evidence: Evidence) -> Iterator[Observation]:
    for provider, _, first_ms, steady_ms in _phases(evidence):
        if first_ms >= 3 * steady_ms and first_ms - steady_ms >= 20:
            ratio, work = first_ms / steady_ms, get_provider(provider).first_run_work
            yield Observation(
                f"On {provider_label(provider)}, the first run takes {duration(first_ms)}, "
                f"{ratio:.0f}x as long as later ones.",
                basis="measured",
                severity=timing_severity(evidence, provider, ratio >= 5 and first_ms >= 100),
                provider=provider,
                details=[work] if work else [],
                remedy=Remedy(
                    "Run the model once at start-up, at each shape that you use.",
                    config=SessionConfig(provider),
                ),
            )


@rule("slow-session-creation")
def slow_session_creation(evidence: Evidence) -> Iterator[Observation]:
    for provider, load_ms, _, steady_ms in _phases(evidence):
        if load_ms >= 1000 and load_ms >= 10 * steady_ms:
            remedy = Remedy("Create the session once, reuse it, and keep it out of timings.")
            if evidence.model and provider == "cpu":
                advice = (
                    f"{remedy.advice} A graph that is saved already optimized may load sooner, "
                    "but should be saved again for each ORT release."
                )
                flags = ("--save-optimized", "basic")
                remedy = trade_off(evidence.model, evidence, advice, "optimized", *flags)
            yield Observation(
                f"On {provider_label(provider)}, creating the session takes {duration(load_ms)}, "
                f"as long as {load_ms / steady_ms:,.0f} runs.",
                basis="measured",
                severity=timing_severity(evidence, provider, load_ms >= 10_000),
                provider=provider,
                remedy=remedy,
            )
