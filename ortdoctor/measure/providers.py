"""Measures each provider that starts here against the CPU."""

import math

from ortdoctor.measure.agreement import disagreement, is_random
from ortdoctor.measure.baseline import measure_steady
from ortdoctor.measure.bench import Bench
from ortdoctor.measure.race import RUNS_PER_RACE, race
from ortdoctor.progress import Budget
from ortdoctor.runtime.client import WorkerError
from ortdoctor.runtime.inputs.search import FIRST_RUN
from ortdoctor.runtime.session import Session
from ortdoctor.schema.environment import ProviderStatus
from ortdoctor.schema.evidence import Evidence
from ortdoctor.schema.measurement import Run, SessionConfig
from ortdoctor.schema.providers import provider_label

_RACE_S = 2.0
_INCONCLUSIVE_TOLERANCE = 0.5


def measure_providers(bench: Bench) -> list[str]:
    """Adds a run for each provider that is wanted and listed, and returns those that ran."""
    statuses = _wanted(bench.evidence)
    for index, status in enumerate(statuses):
        label = provider_label(status.provider)
        run = Run(status.provider, "failed", bench.evidence.runs[0].shapes)
        bench.evidence.runs.append(run)
        if not status.starts:
            run.active_providers, run.note = ["cpu"], f"{label} is listed, but does not start."
        elif bench.affords(f"Speed on {label}", 0, bench.budget, status.provider):
            _measure(bench, status, run, bench.budget.share(0.6 / (len(statuses) - index)))
        else:
            run.status = "skipped"
    for provider in bench.evidence.providers:
        if provider != "cpu" and all(status.provider != provider for status in statuses):
            subject = f"Speed on {provider_label(provider)}"
            bench.skip(subject, "This runtime does not have the provider.", provider)
    return [run.provider for run in bench.evidence.runs if run.provider != "cpu" and run.median_ms]


def _wanted(evidence: Evidence) -> list[ProviderStatus]:
    """Those under review first; and, unless the user has named some, all others that start."""
    statuses = evidence.environment.providers if evidence.environment else []
    reviewed = [status for status in statuses if status.provider in evidence.providers]
    others = [status for status in statuses if status.starts and status not in reviewed]
    return reviewed if evidence.options.providers else reviewed + others


def _measure(bench: Bench, status: ProviderStatus, run: Run, budget: Budget) -> None:
    run.software_device = status.software_device
    if status.software_device:
        run.note = "The device is emulated, so these times do not stand for a GPU."
    reviewed = run.provider in bench.evidence.providers
    bench.worker.restart()  # Starting the device is part of what the first session costs.
    try:
        # A provider that nobody asked for, such as TensorRT, must not build engines for minutes.
        limit_s = None if reviewed else budget.left
        with bench.open(SessionConfig(run.provider), timeout_s=limit_s) as session:
            run.load_ms, run.active_providers = session.load_ms, session.providers
            if not run.fell_back:
                first = session.run(bench.feeds, stage=FIRST_RUN)
                measure_steady(bench, session, bench.feeds, first, run, budget)
                _compare_with_cpu(bench, session, run, budget)
    except WorkerError as error:
        if reviewed or error.failure.kind != "timeout":
            run.failure = error.failure
            bench.evidence.complete &= not reviewed
        else:
            run.status = "skipped"
            reason = f"It took too long; ask for it with `--provider {run.provider}`."
            bench.skip(f"Speed on {provider_label(run.provider)}", reason, run.provider)


def _compare_with_cpu(bench: Bench, session: Session, run: Run, budget: Budget) -> None:
    subject = f"{provider_label(run.provider)} against the CPU"
    each_s = bench.cost_s(run.provider, sessions=0, runs=1)
    cost_s = bench.cost_s("cpu", sessions=1, runs=2) + each_s
    if not bench.holds_two_sessions(subject, run.provider):
        return
    if not bench.affords(subject, cost_s, bench.budget, run.provider):
        return
    with bench.attempt(subject, run.provider), bench.open() as cpu:
        _compare_outputs(bench, cpu, session, run)
        cost_s = (bench.cost_s("cpu", sessions=0, runs=1) + each_s) * RUNS_PER_RACE / 2
        if bench.affords(f"Racing {subject}", cost_s, bench.budget, run.provider):
            run.versus_cpu = race(cpu, session, bench.feeds, budget.share(1, at_most=_RACE_S))
            run.break_even_runs = break_even_runs(bench.evidence.runs[0], run)


def _compare_outputs(bench: Bench, cpu: Session, session: Session, run: Run) -> None:
    subject = f"Outputs on {provider_label(run.provider)}"
    if is_random(bench.workload.model.facts):
        return bench.skip(subject, "The model has random operators.", run.provider)
    found = disagreement(cpu, session, bench.feeds)
    if found is None:
        return bench.skip(subject, "No floating-point output keeps its shape.", run.provider)
    run.output_difference, run.output_tolerance = found
    if not run.outputs_differ and found[1] > _INCONCLUSIVE_TOLERANCE:
        bench.skip(subject, "Rounding alone moves this model's outputs too far.", run.provider)
    return None


def break_even_runs(cpu: Run, other: Run) -> int | None:
    """After how many runs the provider's total time, session included, drops below the CPU's."""
    if other.versus_cpu is None or other.versus_cpu.verdict != "faster":
        return None
    saved_ms = (cpu.median_ms or 0) * (1 - 1 / other.versus_cpu.ratio)
    start_ms = [(run.load_ms or 0) + (run.first_run_ms or 0) for run in (cpu, other)]
    return 1 + max(0, math.ceil((start_ms[1] - start_ms[0]) / saved_ms))
