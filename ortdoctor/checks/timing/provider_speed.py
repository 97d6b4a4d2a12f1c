"""Providers that are no faster than the CPU."""

from collections.abc import Iterator

from ortdoctor.checks.evidence import Evidence
from ortdoctor.checks.registry import Observation, rule
from ortdoctor.checks.weighing import timing_severity
from ortdoctor.providers.registry import provider_label
from ortdoctor.schema.finding import Remedy
from ortdoctor.schema.measurement import Run
from ortdoctor.words import duration

_LATE_BREAK_EVEN = 100


@rule("provider-slower-than-cpu")
def provider_slower_than_cpu(evidence: Evidence) -> Iterator[Observation]:
    for run in evidence.runs:
        if not (race := run.versus_cpu):
            continue
        label, late = provider_label(run.provider), run.break_even_runs or 0
        if race.verdict == "slower":
            result = f"{1 / race.ratio:.1f}x slower than the CPU here, so it never breaks even"
        elif race.may_hide_gain:
            continue
        elif race.verdict == "same":
            result = "no faster than the CPU here, beyond noise"
        elif late >= _LATE_BREAK_EVEN:
            result = f"{race.ratio:.1f}x faster, but repays its start-up only after {late:,} runs"
        else:
            continue
        costly = race.verdict == "slower" and run.provider in evidence.providers
        advice = "Use the CPU provider, or give the GPU more work in each run with a larger batch."
        details = [_phases(run), _phases(evidence.runs[0])]
        yield Observation(
            f"{label} is {result}{race.caveat}.",
            basis="measured",
            severity=timing_severity(evidence, run.provider, costly),
            provider=run.provider,
            details=[*details, run.note] if run.software_device else details,
            remedy=Remedy("Create the session once, and keep it." if late else advice),
            cost=1 / race.ratio,
        )


def _phases(run: Run) -> str:
    load, first, later = (
        duration(ms or 0) for ms in (run.load_ms, run.first_run_ms, run.median_ms)
    )
    return f"{provider_label(run.provider)}: session {load}, first run {first}, later runs {later}."
