"""Times the unchanged model with default options: creation, first run and steady state."""

from dataclasses import replace

import numpy as np

from ortdoctor.measure.bench import Bench
from ortdoctor.progress import Budget
from ortdoctor.runtime.client import WorkerError
from ortdoctor.runtime.inputs.search import FIRST_RUN, make_runnable
from ortdoctor.runtime.session import CREATING, Feeds, Result, Session
from ortdoctor.schema.measurement import Run
from ortdoctor.schema.words import duration

_STEADY_S = 2.0
_MIN_RUNS = 5
_MAX_RUNS = 20_000
_STORED_SAMPLES = 300
_SLOW_RUN_MS = 2000
_MIN_LENGTH = 8


def measure_baseline(bench: Bench) -> bool:
    """Adds a CPU run for each scenario. False if the first has failed."""
    runs, workload = bench.evidence.runs, bench.workload
    for index in range(len(workload.cases)):
        run = Run("cpu", "failed", workload.shapes(workload.cases[index]))
        runs.append(run)
        if index and not bench.budget.left:
            run.status, run.note = "skipped", "It did not fit in the time; raise `--budget`."
            continue
        try:
            _measure_case(bench, index, run)
        except WorkerError as error:
            run.failure, bench.evidence.complete = error.failure, False
            if error.failure.stage == CREATING:
                bench.evidence.load_failure = error.failure
                break
    bench.evidence.measurements.scenarios = workload.scenarios
    if runs[0].status != "ok":
        bench.skip("Speed", "The model did not run.")
    return runs[0].status == "ok"


def _measure_case(bench: Bench, index: int, run: Run) -> None:
    workload, guess = bench.workload, bench.workload.cases[index]
    budget = bench.budget.share(0.4 / (len(workload.cases) - index))
    bench.progress.step("Creating a session")
    bench.worker.restart()  # The user's program starts cold too.
    with bench.open() as session:
        run.load_ms = session.load_ms
        bench.progress.step("Finding inputs that work")
        first = make_runnable(workload, session, budget, index)
        if index == 0:
            _shorten_if_slow(bench, session, first)
        run.shapes = workload.shapes(workload.cases[index])
        feeds = workload.feeds(workload.cases[index])
        if workload.cases[index] is guess:
            measure_steady(bench, session, feeds, first, run, budget)
            return
    bench.worker.restart()  # The attempts have warmed it.
    with bench.open() as session:
        measure_steady(bench, session, feeds, session.run(feeds, stage=FIRST_RUN), run, budget)


def _shorten_if_slow(bench: Bench, session: Session, first: Result) -> None:
    """At a length of our own choosing, seconds per run would leave no time for experiments."""
    workload, case = bench.workload, bench.workload.cases[0]
    sizes = workload.sizes(case)
    factor = 2 if first.ms < 2 * _SLOW_RUN_MS else 4
    shorter = {
        d.label: max(_MIN_LENGTH, sizes[d.label] // factor)
        for d in workload.model.facts.free_dimensions
        if d.role == "length" and d.label not in case.pinned and sizes[d.label] > _MIN_LENGTH
    }
    if first.ms < _SLOW_RUN_MS or not shorter:
        return
    note = f"The inputs were shortened, since a run took {duration(first.ms)}."
    candidate = replace(case, tuned={**case.tuned, **shorter}, notes=(*case.notes, note))
    try:
        session.run(workload.feeds(candidate))
    except WorkerError as error:
        if error.failure.kind != "error":
            raise
    else:
        workload.cases[0] = candidate


def measure_steady(
    bench: Bench, session: Session, feeds: Feeds, first: Result, run: Run, budget: Budget
) -> None:
    """Complete a run whose session has run once."""
    bench.progress.step("Timing the steady state")
    run.load_ms, run.first_run_ms = session.load_ms, first.ms
    run.output_shapes, run.output_bytes = first.shapes, first.byte_counts
    run.active_providers = session.providers
    seconds = min(_STEADY_S, budget.left / 2)
    with bench.watching_load():
        # The second run still plans memory, so it is left out unless there is no time for more.
        warm_up = session.time(feeds, seconds=seconds / 10)
        count = min(_MIN_RUNS, int(budget.left * 1000 / warm_up[-1]))
        samples = warm_up
        if count or warm_up[-1] < _SLOW_RUN_MS:
            samples = session.time(feeds, seconds=seconds, at_least=count, at_most=_MAX_RUNS)
    low, middle, high, p95 = np.percentile(samples, [25, 50, 75, 95]).tolist()
    run.median_ms, run.p95_ms, run.spread = middle, p95, (high - low) / middle
    run.samples_ms = [round(ms, 4) for ms in samples[:: len(samples) // _STORED_SAMPLES + 1]]
    run.peak_memory_bytes = bench.worker.process.peak_memory_bytes()
    run.status = "ok"
