"""Whether ortdoctor's measurements can be trusted. Run it on an idle Linux machine.

python -m tools.benchmarks.measuring [corpus] [noise]
"""

import os
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime as ort

from ortdoctor import load_report
from ortdoctor.measure.race import race
from ortdoctor.progress import Budget, Progress
from ortdoctor.runtime.inputs.workload import Case
from ortdoctor.runtime.session import Feeds, Session
from ortdoctor.schema.options import CHECK_BUDGET_S, Options
from ortdoctor.workflows.gather import examine
from tools.benchmarks.processes import ortdoctor_command, print_header, print_row, usage
from tools.corpus import CORPUS, corpus_model

_TRIES = 20
_RACE_S = 1.5
_LOOP_S = 3


def default_runs() -> None:
    print_header("Model", "Report's median", "Plain loop", "Ratio", "Whole run", "Of the budget")
    for name in CORPUS:
        with tempfile.TemporaryDirectory() as scratch:
            path = Path(scratch, "report.json")
            ran = usage(ortdoctor_command(corpus_model(name), "--json", "-o", path), path.parent)
            report = load_report(path)
        with examine(corpus_model(name), Options(static=True), Progress()) as found:
            feeds = found.workload.feeds(Case(report.measurements.scenarios[0].dimensions))
        reported, plain = report.runs[0].median_ms or 0, _plain_loop_ms(corpus_model(name), feeds)
        times = (f"{reported:.4g} ms", f"{plain:.4g} ms", f"{reported / plain:.2f}")
        print_row(name, *times, f"{ran.seconds:.0f} s", f"{ran.seconds / CHECK_BUDGET_S:.2f}")


def _plain_loop_ms(model: Path, feeds: Feeds) -> float:
    options = ort.SessionOptions()
    options.log_severity_level = 3
    session = ort.InferenceSession(model, options, ["CPUExecutionProvider"])
    samples: list[float] = []
    while len(samples) < 7 or sum(samples) < _LOOP_S:
        began = time.perf_counter()
        session.run(None, feeds)
        samples.append(time.perf_counter() - began)
    return median(samples[2:]) * 1000


def races_against_itself() -> None:
    print_header("Model", "Races against itself", "Called different", "Ratios")
    for name in ("silero_vad", "ocr_cls", "minilm", "piper"):
        with examine(corpus_model(name), Options(static=True), Progress()) as found:
            assert found.worker
            results, source = [], (found.worker, found.file.path)
            for _ in range(_TRIES):
                with Session(*source, seed=0) as one, Session(*source, seed=0) as other:
                    results.append(race(one, other, found.workload.feeds(), Budget(_RACE_S)))
        ratios = sorted(result.ratio for result in results)
        wrong = sum(result.verdict != "same" for result in results)
        print_row(name, _TRIES, wrong, f"{ratios[0]:.2f} to {ratios[-1]:.2f}")


if __name__ == "__main__":
    parts = {"corpus": default_runs, "noise": races_against_itself}
    for part in sys.argv[1:] or parts:
        parts[part]()
