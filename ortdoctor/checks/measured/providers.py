"""Providers that do not start, do not pay, or compute something else."""

from collections.abc import Iterator

from ortdoctor.checks.registry import Observation, rule
from ortdoctor.schema.evidence import Evidence
from ortdoctor.schema.finding import Remedy
from ortdoctor.schema.measurement import UNBOUNDED, Run
from ortdoctor.schema.providers import provider_label
from ortdoctor.schema.words import duration

_LATE_BREAK_EVEN = 100
_EMULATED = "The device is emulated, so these times do not stand for a GPU."


@rule("provider-not-active")
def provider_not_active(evidence: Evidence) -> Iterator[Observation]:
    statuses = evidence.environment.providers if evidence.environment else []
    failing = {s.provider: s for s in statuses if not s.starts and s.provider in evidence.providers}
    dropped = [run.provider for run in evidence.runs if run.fell_back]
    for provider in dict.fromkeys([*failing, *dropped]):
        label, status = provider_label(provider), failing.get(provider)
        library = status.missing_library if status else ""
        cause = f", because `{library}` cannot be loaded" if library else ""
        advice = f"Put `{library}` on the library path" if library else f"Repair the {label} set-up"
        yield Observation(
            f"ONNX Runtime lists {label} but runs on the CPU instead{cause}. It raises no error.",
            basis="measured",
            provider=provider,
            quote=status.problem if status and not library else "",
            remedy=Remedy(f"{advice}, and check `session.get_providers()` in your program."),
            cost=10,
        )


@rule("provider-slower-than-cpu")
def provider_slower_than_cpu(evidence: Evidence) -> Iterator[Observation]:
    for run in evidence.runs:
        if not (race := run.versus_cpu):
            continue
        label, late = provider_label(run.provider), run.break_even_runs or 0
        if race.verdict == "slower":
            result = f"{1 / race.ratio:.1f}x slower than the CPU here, so it never breaks even"
        elif race.verdict == "same":
            result = "no faster than the CPU here, beyond noise"
        elif late >= _LATE_BREAK_EVEN:
            result = f"{race.ratio:.1f}x faster, but repays its start-up only after {late:,} runs"
        else:
            continue
        costly = race.verdict == "slower" and run.provider in evidence.providers
        advice = "Use the CPU provider, or give the GPU more work in each run with a larger batch."
        yield Observation(
            f"{label} is {result}.",
            basis="measured",
            severity=None if costly and not run.software_device else "note",
            provider=run.provider,
            details=[_phases(run), _phases(evidence.runs[0]), *[_EMULATED] * run.software_device],
            remedy=Remedy("Create the session once, and keep it." if late else advice),
            cost=1 / race.ratio,
        )


def _phases(run: Run) -> str:
    load, first, later = (
        duration(ms or 0) for ms in (run.load_ms, run.first_run_ms, run.median_ms)
    )
    return f"{provider_label(run.provider)}: session {load}, first run {first}, later runs {later}."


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
