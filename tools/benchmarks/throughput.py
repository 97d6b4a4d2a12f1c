"""The set-up that `--throughput` chooses, against an exhaustive grid. Run it on an idle machine.

    python -m tools.benchmarks.throughput [MODEL...]    # Files, or names from the corpus

The grid is timed by a loop of its own. Its three best and the chosen set-up then take turns, so
that neither a lucky timing nor the machine's drift decides. One that then misses the limit is out.
"""

import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import product
from pathlib import Path
from statistics import median

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime as ort

import ortdoctor
from ortdoctor.experiments.throughput.batches import with_batch
from ortdoctor.experiments.throughput.search import SetUp
from ortdoctor.model.describe import describe
from ortdoctor.model.file import open_model
from ortdoctor.options import WorkloadOptions
from ortdoctor.workload.workload import Workload
from tools.benchmarks.processes import print_header, print_row
from tools.corpus import CORPUS, corpus_model

_BATCHES = (1, 2, 4, 8, 16, 32)
_TURN_S, _ROUNDS, _FINALISTS = 0.4, 15, 3
_LIMIT_FACTOR = 1.5
"""Of the p95 of one caller at batch 1."""


class Grid:
    def __init__(self, model: Path) -> None:
        self._workload = Workload(describe(open_model(model)), WorkloadOptions())
        self._session = cache(lambda threads: _session(model, threads))
        cores = os.cpu_count() or 1
        every = product(_BATCHES, range(1, cores + 1), range(1, cores + 2))
        self.points = {one: self.time(one) for one in map(SetUp._make, every)}

    def time(self, set_up: SetUp) -> tuple[float, float]:
        """Items a second, and the p95 in ms."""
        session = self._session(set_up.threads)
        feeds = with_batch(self._workload.model.facts, self._workload.feeds(), set_up.batch)

        def run(_: int) -> float:
            began = time.perf_counter()
            session.run(None, feeds)
            return time.perf_counter() - began

        time.sleep(0.1)  # The other session's threads stop spinning.
        with ThreadPoolExecutor(set_up.callers) as pool:
            each = max(2, int(_TURN_S / max(pool.map(run, range(set_up.callers)))))
            began = time.perf_counter()
            times = list(pool.map(run, range(each * set_up.callers)))
        rate = set_up.batch * len(times) / (time.perf_counter() - began)
        return rate, float(np.percentile(times, 95)) * 1000


def _session(model: Path, threads: int) -> ort.InferenceSession:
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    return ort.InferenceSession(model, options, ["CPUExecutionProvider"])


def compare(model: Path, grid: Grid, limit_ms: float | None) -> None:
    found = ortdoctor.diagnose(model, throughput=True, max_latency=limit_ms).throughput
    limit = f"{limit_ms:.3g} ms" if limit_ms else "none"
    if not (found and found.best):
        print_row(model.stem, limit, "none", "", "", "")
        return
    chosen = SetUp(found.best.batch, found.best.threads, found.best.concurrency)
    fitting = [one for one, (_, p95) in grid.points.items() if p95 <= (limit_ms or p95)]
    rivals = sorted(fitting, key=lambda one: -grid.points[one][0])[:_FINALISTS]
    rounds = [{one: grid.time(one) for one in {chosen, *rivals}} for _ in range(_ROUNDS)]
    p95s = {one: median(turn[one][1] for turn in rounds) for one in rounds[0]}
    rivals = [one for one in rivals if p95s[one] <= (limit_ms or p95s[one])] or [chosen]
    shares = {one: median(turn[chosen][0] / turn[one][0] for turn in rounds) for one in rivals}
    best = min(shares, key=shares.__getitem__)
    p95 = f"{p95s[chosen]:.3g} ms"
    print_row(model.stem, limit, tuple(chosen), tuple(best), f"{shares[best]:.2f}", p95)


if __name__ == "__main__":
    print_header("Model", "Limit", "Chosen", "The grid's best", "Share reached", "Its p95 again")
    for name in sys.argv[1:] or ("ocr_cls", "minilm", "magika"):
        path = corpus_model(name) if name in CORPUS else Path(name)
        timed = Grid(path)
        compare(path, timed, None)
        compare(path, timed, _LIMIT_FACTOR * timed.points[SetUp(1, os.cpu_count() or 1, 1)][1])
