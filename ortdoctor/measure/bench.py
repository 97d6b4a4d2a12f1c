"""What every experiment shares: the runtime, the inputs, the time left and the evidence so far."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import psutil

from ortdoctor.model.file import ModelFile
from ortdoctor.progress import Budget, Progress
from ortdoctor.runtime.client import Worker, WorkerError
from ortdoctor.runtime.inputs.workload import Workload
from ortdoctor.runtime.session import Feeds, Session, Source, as_deployed
from ortdoctor.schema.evidence import Evidence
from ortdoctor.schema.finding import NotChecked
from ortdoctor.schema.measurement import Run, SessionConfig

_MAX_DOUBLED_BYTES = 1_200_000_000
_MAX_SAVED_BYTES = 400_000_000
_MIN_TIMEOUT_S = 10
_SLOWEST_DISK_BYTES_PER_S = 20e6
_MIN_WATCH_S = 0.4


@dataclass
class Bench:
    worker: Worker
    file: ModelFile
    workload: Workload
    evidence: Evidence
    budget: Budget
    progress: Progress

    @cached_property
    def feeds(self) -> Feeds:
        """Of the first scenario. Not to be used before the baseline has found one that runs."""
        return self.workload.feeds()

    def open(
        self,
        config: SessionConfig | None = None,
        source: Source | None = None,
        *,
        profile: bool = False,
        save_to: Path | None = None,
        timeout_s: float | None = None,
    ) -> Session:
        """A seeded session, which by default is stopped if one step outlasts the whole budget."""
        timeout_s = timeout_s or max(_MIN_TIMEOUT_S, self.evidence.options.budget_s)
        reading_s = self.workload.model.facts.file_bytes / _SLOWEST_DISK_BYTES_PER_S
        source = source or as_deployed(self.file)
        return Session(
            self.worker,
            source,
            config,
            seed=0,
            timeout_s=timeout_s + reading_s,
            profile=profile,
            save_to=save_to,
        )

    @property
    def can_save_graphs(self) -> bool:
        """Saving an optimized graph copies the weights that ORT has fused or reordered."""
        return self.workload.model.facts.weight_bytes < _MAX_SAVED_BYTES

    def first_run_on(self, provider: str) -> Run:
        return next(run for run in self.evidence.runs if run.provider == provider)

    def cost_s(self, provider: str, *, sessions: int, runs: float) -> float:
        """How long so many new sessions and runs will take, going by the provider's first."""
        run = self.first_run_on(provider)
        start_ms = (run.load_ms or 0) + max(0, (run.first_run_ms or 0) - (run.median_ms or 0))
        return (sessions * start_ms + runs * (run.median_ms or 0)) / 1000

    def affords(self, subject: str, seconds: float, budget: Budget, provider: str = "cpu") -> bool:
        """If so, the subject becomes the current step; if not, it is listed as left out."""
        if seconds < budget.left:
            self.progress.step(subject)
            return True
        self.skip(subject, "It did not fit in the time; raise `--budget`.", provider)
        return False

    def holds_two_sessions(self, subject: str, provider: str = "cpu") -> bool:
        needed = self.evidence.runs[0].peak_memory_bytes or 0
        if needed <= min(_MAX_DOUBLED_BYTES, psutil.virtual_memory().available / 3):
            return True
        self.skip(subject, "A second session of so large a model is not opened.", provider)
        return False

    def skip(self, subject: str, reason: str, provider: str | None = None) -> None:
        self.evidence.not_checked.append(NotChecked(subject, reason, provider))

    @contextmanager
    def attempt(self, subject: str, provider: str = "cpu") -> Iterator[None]:
        """A failure ends this experiment alone."""
        try:
            with self.watching_load():
                yield
        except WorkerError as error:
            self.skip(subject, f"The runtime failed during {error.failure.stage}.", provider)
            self.evidence.complete &= error.failure.kind == "error"

    @contextmanager
    def watching_load(self) -> Iterator[None]:
        """Record how much of the machine other programs take meanwhile."""
        process, began, before = self.worker.process, time.monotonic(), self._others_cpu_s()
        yield
        elapsed, found = time.monotonic() - began, self.evidence.measurements
        if elapsed >= _MIN_WATCH_S and process is self.worker.process and process.alive:
            share = (self._others_cpu_s() - before) / elapsed / (psutil.cpu_count() or 1)
            found.busy_share = round(min(1.0, max(share, found.busy_share or 0.0)), 2)

    def _others_cpu_s(self) -> float:
        times = psutil.cpu_times()
        busy = sum(getattr(times, kind, 0.0) for kind in ("user", "nice", "system", "steal"))
        return float(busy - time.process_time() - self.worker.process.cpu_seconds())
