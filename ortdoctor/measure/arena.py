"""How much memory a session keeps after its largest input."""

import math

from ortdoctor.measure.bench import Bench
from ortdoctor.progress import Budget
from ortdoctor.runtime.inputs.workload import Case
from ortdoctor.schema.measurement import ArenaStudy, SessionConfig


def study_arena(bench: Bench, budget: Budget) -> None:
    """Needs two scenarios, since only the user knows how large an input gets."""
    workload, subject = bench.workload, "Memory kept after a large input"
    ran = [
        (sum(map(math.prod, run.shapes.values())), run.median_ms, case)
        for case, run in zip(workload.cases, bench.evidence.runs, strict=False)
        if run.median_ms is not None
    ]
    ran.sort(key=lambda entry: entry[0])
    if ran[0][0] == ran[-1][0]:
        return
    cost_s = bench.cost_s("cpu", sessions=2, runs=0) + 4 * ran[-1][1] / 1000
    if bench.affords(subject, cost_s, budget):
        with bench.attempt(subject):
            kept = [_retained(bench, ran[-1][2], ran[0][2], arena) for arena in (True, False)]
            bench.evidence.measurements.arena = ArenaStudy(*kept)


def _retained(bench: Bench, large: Case, small: Case, arena: bool) -> int:
    bench.worker.restart()
    with bench.open(SessionConfig(arena=arena)) as session:
        small_feeds = bench.workload.feeds(small)
        session.run(small_feeds)
        before = bench.worker.process.memory_bytes()
        session.run(bench.workload.feeds(large))
        session.run(small_feeds)
        return max(0, bench.worker.process.memory_bytes() - before)
