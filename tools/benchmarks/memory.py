"""The static estimate of memory against the measured peak, at two sizes of each model.

python -m tools.benchmarks.memory [MODEL...]    # Files, or names from the corpus (default: all)
"""

import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from ortdoctor.experiments.timing import time_on_cpu
from ortdoctor.memory.estimate import estimate_memory
from ortdoctor.options import Options
from ortdoctor.progress import Budget, Progress
from ortdoctor.words import size
from ortdoctor.workflows.examine import examine
from ortdoctor.workflows.measuring import diagnosed, time_scenarios
from ortdoctor.workflows.scheduler import Scheduler
from ortdoctor.workload.workload import Case, Workload
from tools.benchmarks.processes import print_header, print_row
from tools.corpus import CORPUS, corpus_model

_ALLOWED = 0.25
_FACTORS = {"batch": 4, "length": 2, "past": 2}


def _larger(workload: Workload, case: Case) -> Iterator[Case]:
    """Four times the batch and twice the lengths; or the batch alone, for a model that refuses."""
    sizes = workload.sizes(case)
    for roles in (_FACTORS, ["batch"]):
        larger = {
            one.label: sizes[one.label] * _FACTORS[one.role]
            for one in workload.model.facts.free_dimensions
            if one.role in roles
        }
        yield workload.resized(case, larger)


def peaks(model: Path) -> list[tuple[int, int]]:
    """The estimated and the measured peak, at each size that ran."""
    scheduler, found = Scheduler(Progress()), []
    with examine(model, Options(static=True, providers=("cpu",)), scheduler) as examined:
        bench = examined.start_measuring(scheduler)
        # As in a check, a model that an optimizer breaks is run without that.
        baseline = diagnosed(time_scenarios(bench, scheduler, share=0.05), scheduler, share=0.05)
        bench = replace(bench, cure=baseline.bench.cure)

        def measure(case: Case) -> Case | None:
            bench.worker.restart()
            workload = bench.workload.with_cases([case, case])  # A second is never shortened.
            timed = time_on_cpu(replace(bench, workload=workload), 1).run(Budget(1))
            memory = estimate_memory(workload.with_cases([timed.case]))
            if not (memory and timed.run.peak_memory_bytes):
                return None
            found.append((memory.peak_bytes, timed.run.peak_memory_bytes))
            return timed.case

        if first := measure(bench.workload.cases[0]):
            any(measure(replace(c, pinned=c.tuned)) for c in _larger(bench.workload, first))
    return found


def main(names: list[str]) -> None:
    print_header("Model", "Measured", "Estimate over it", "Larger: measured", "Estimate over it")
    within = 0
    for name in names:
        pairs = peaks(corpus_model(name) if name in CORPUS else Path(name))
        within += sum(abs(ours / real - 1) <= _ALLOWED for ours, real in pairs)
        cells = [text for ours, real in pairs for text in (size(real), f"{ours / real:.2f}")]
        print_row("/".join(Path(name).parts[-2:]), *[*cells, *["fails", ""] * 2][:4])
    print(f"\n{within} of {2 * len(names)} are within {_ALLOWED:.0%}.")


if __name__ == "__main__":
    main(sys.argv[1:] or list(CORPUS))
