"""Times the loading of the written model beside that of its original."""

from contextlib import suppress
from pathlib import Path

from ortdoctor.fixes.request import Request
from ortdoctor.runtime.client import Worker, WorkerError
from ortdoctor.runtime.session import Session
from ortdoctor.schema.fix import FixOutcome
from ortdoctor.schema.measurement import OptimizationLevel, SessionConfig
from ortdoctor.schema.words import duration

_REPEATS = 3
_REPEATED_BELOW_MS = 500


def record_load_times(
    outcome: FixOutcome, worker: Worker, original: Path, written: Path, request: Request
) -> None:
    def load_ms(path: Path, level: OptimizationLevel = "all") -> float | None:
        times: list[float] = []
        config = SessionConfig(threads=request.threads, optimization=level)
        with suppress(WorkerError):  # The original may not load at all.
            while len(times) < _REPEATS and sum(times) < _REPEATED_BELOW_MS * _REPEATS:
                with Session(worker, path, config) as session:
                    times.append(session.load_ms)
        return min(times, default=None)

    assert outcome.after
    before = outcome.before.load_ms = load_ms(original)
    after = outcome.after.load_ms = load_ms(written)
    for step in outcome.steps:
        if step.fix == "save-optimized" and before and after:
            step.reason = f"It loads in {duration(after)}, and the original in {duration(before)}."
            if request.save_optimized == "all" and (bare := load_ms(written, "disabled")):
                step.reason += f" With `ORT_DISABLE_ALL` it takes {duration(bare)}."
