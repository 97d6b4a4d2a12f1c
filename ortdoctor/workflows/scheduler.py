"""Owns the time budget and the list of what was not checked."""

import math
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

import psutil

from ortdoctor.experiments.experiment import CannotCheck, Experiment
from ortdoctor.machine.cgroups import available_memory
from ortdoctor.ort.client import Worker
from ortdoctor.ort.process import OrtError, WorkerError
from ortdoctor.progress import Budget, Progress
from ortdoctor.schema.finding import NotChecked
from ortdoctor.words import size

_MEMORY_SHARE = 0.35  # For each of two sessions; a fix also holds weights in this process.
_DEVICE_SHARE = 0.4  # For each of two sessions; the driver and the display need the rest.
_MIN_WATCH_S = 0.4

Found = TypeVar("Found")


class Scheduler:
    def __init__(self, progress: Progress) -> None:
        self.progress = progress
        self.not_checked: list[NotChecked] = []
        self.complete = True
        """False once a measurement was started and could not be finished."""
        self.unasked: set[str] = set()
        """Providers that are tried unasked, so that their failure leaves it complete."""
        self.busy_share: float | None = None
        """The largest share of the cores that other programs took during an experiment."""
        self.session_bytes = 0
        """The estimated peak of one session, in the largest scenario."""
        self.budget = Budget(0)
        self._worker: Worker | None = None

    def start(self, worker: Worker, seconds: float) -> None:
        """The clock runs from now."""
        self._worker, self.budget = worker, Budget(seconds)

    def skip(self, subject: str, reason: str, provider: str | None = None) -> None:
        if (gap := NotChecked(subject, reason, provider)) not in self.not_checked:
            self.not_checked.append(gap)

    def run(self, experiment: Experiment[Found] | None, share: float = 1.0) -> Found | None:
        """Within this share of the time left. None if it gave no record, which is then listed."""
        found = self.run_each([experiment], share) if experiment else []
        return found[0] if found else None

    def run_each(self, experiments: Sequence[Experiment[Found]], share: float) -> list[Found]:
        """Experiments on one subject, which draw on one share of the time."""
        budget, records, late = self.budget.share(share), [], []
        for experiment in experiments:
            if reason := self._lack_of_room(experiment):
                self._leave(experiment, reason)
            elif experiment.cost_s is not None and experiment.cost_s >= budget.left:
                late.append(experiment)
            elif (record := self._attempt(experiment, budget)) is not None:
                records.append(record)
        if parts := "; ".join(experiment.part for experiment in late if experiment.part):
            self._leave(late[0], f"These did not fit in `--budget`: {parts}.")
        elif late:
            self._leave(late[0], late[0].if_late)
        return records

    def _lack_of_room(self, experiment: Experiment[object]) -> str:
        """Why a second session does not fit, if it needs one."""
        if not (measured := experiment.second_session_bytes):
            return ""
        if measured > (experiment.device_bytes or math.inf) * _DEVICE_SHARE:
            return "A second session does not fit in the GPU's memory."
        # What the worker still holds from closed sessions is free for new ones.
        held = self._worker.process.memory_bytes() if self._worker else 0
        needed, free = max(measured, self.session_bytes), available_memory(held)
        if needed > free * _MEMORY_SHARE:
            return f"A second session of {size(needed)} leaves too little of the free memory."
        return ""

    def _leave(self, experiment: Experiment[object], reason: str) -> None:
        self.skip(experiment.subject, reason, experiment.provider)

    def _attempt(self, experiment: Experiment[Found], budget: Budget) -> Found | None:
        """A failure ends this experiment alone."""
        assert self._worker
        self.progress.step(": ".join(filter(None, [experiment.subject, experiment.part])))
        if experiment.needs_cold_start:
            self._worker.restart()
        try:
            with self.watching_load():
                return experiment.run(budget)
        except CannotCheck as reason:
            self._leave(experiment, str(reason))
        except WorkerError as error:
            self._leave(experiment, f"The runtime failed during {error.failure.stage}.")
            self.complete &= isinstance(error, OrtError) or experiment.provider in self.unasked
        return None

    @contextmanager
    def watching_load(self) -> Iterator[None]:
        """Notes how busy other programs keep the machine during the block."""
        worker = self._worker
        assert worker
        process, began, before = worker.process, time.monotonic(), _others_cpu_s(worker)
        yield
        elapsed = time.monotonic() - began
        if elapsed >= _MIN_WATCH_S and process is worker.process and process.alive:
            share = (_others_cpu_s(worker) - before) / elapsed / (psutil.cpu_count() or 1)
            self.busy_share = round(min(1.0, max(share, self.busy_share or 0.0)), 2)


def _others_cpu_s(worker: Worker) -> float:
    times, own = psutil.cpu_times(), os.times()
    busy = sum(getattr(times, kind, 0.0) for kind in ("user", "nice", "system", "steal"))
    ours = (
        own.user
        + own.system
        + own.children_user
        + own.children_system
        + worker.process.cpu_seconds()
    )
    return float(busy - ours)
