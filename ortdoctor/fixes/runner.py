"""Where candidates are run: one worker, one session set-up and one budget."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from ortdoctor.fixes.proof.seeding import seeded
from ortdoctor.progress import Budget, Progress
from ortdoctor.runtime.client import DEFAULT_TIMEOUT_S, Worker
from ortdoctor.runtime.session import Feeds, InMemory, Session
from ortdoctor.schema.measurement import OptimizationLevel, SessionConfig


@dataclass
class Runner:
    worker: Worker
    budget: Budget
    progress: Progress = field(default_factory=Progress)
    threads: int | None = None

    @property
    def timeout_s(self) -> float:
        """For one step. A fix that was asked for by name is finished even on a short budget."""
        return max(DEFAULT_TIMEOUT_S, self.budget.left)

    def open(self, source: InMemory, level: OptimizationLevel = "all") -> Session:
        config = SessionConfig(threads=self.threads, optimization=level)
        return Session(self.worker, seeded(source), config, timeout_s=self.timeout_s)

    def outputs(
        self, source: InMemory, cases: Sequence[Feeds], level: OptimizationLevel = "all"
    ) -> list[dict[str, Any]]:
        with self.open(source, level) as session:
            return [session.outputs(case) for case in cases]
