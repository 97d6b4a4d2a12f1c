"""How much memory a session keeps after its largest input."""

import math
from collections.abc import Sequence

from ortdoctor.experiments.bench import Bench
from ortdoctor.experiments.experiment import Experiment, cost_s
from ortdoctor.progress import Budget
from ortdoctor.schema.measurement import ArenaStudy, Run, SessionConfig
from ortdoctor.workload.workload import Case


def study_arena(bench: Bench, runs: Sequence[Run]) -> Experiment[ArenaStudy] | None:
    """Needs two scenarios, since only the user knows how large an input gets."""

    def element_count(pair: tuple[Case, Run]) -> int:
        return sum(map(math.prod, pair[1].shapes.values()))

    def run(_: Budget) -> ArenaStudy:
        return ArenaStudy(*(_retained(bench, large[0], small[0], arena) for arena in (True, False)))

    pairs = zip(bench.workload.cases, runs, strict=True)
    ran = [(case, timed) for case, timed in pairs if timed.status == "ok"]
    small, large = min(ran, key=element_count), max(ran, key=element_count)
    if element_count(small) == element_count(large):
        return None
    cost = cost_s(runs[0], sessions=2, runs=0) + cost_s(large[1], sessions=0, runs=4)
    return Experiment("Memory kept after a large input", run, cost_s=cost)


def _retained(bench: Bench, large: Case, small: Case, arena: bool) -> int:
    bench.worker.restart()
    with bench.variant(SessionConfig(arena=arena)).open() as session:
        small_feeds = bench.workload.feeds(small)
        session.run(small_feeds)
        before = bench.worker.process.memory_bytes()
        session.run(bench.workload.feeds(large))
        session.run(small_feeds)
        return max(0, bench.worker.process.memory_bytes() - before)
