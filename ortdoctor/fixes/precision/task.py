"""What a change of precision is given, and what it gives back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ortdoctor.comparing.variant import Variant
from ortdoctor.fixes.fix import Job
from ortdoctor.fixes.outcome import Placements, setbacks
from ortdoctor.fixes.precision.judge import Judge
from ortdoctor.fixes.request import Lowering
from ortdoctor.model.skeleton import Skeleton
from ortdoctor.progress import Budget, Progress
from ortdoctor.schema.precision import Precision
from ortdoctor.workload.workload import Workload


@dataclass(frozen=True)
class Task:
    job: Job
    original: Variant
    model: Skeleton
    """With the exact fixes."""
    workload: Workload
    limit: Lowering
    named_providers: Sequence[str]
    predict: Callable[[Skeleton], Placements]
    budget: Budget
    progress: Progress

    def setback(self, model: Skeleton) -> str:
        """A sentence on what it loses on the GPUs that the user named, if anything."""
        if not (named := set(self.named_providers) - {"cpu"}):
            return ""
        before = {name: found for name, found in self.predict(self.model).items() if name in named}
        lost = setbacks(before, self.predict(model))
        return lost and f"It {lost}."


class Result(NamedTuple):
    record: Precision
    model: Skeleton | None
    """None if nothing fits."""
    judge: Judge
    warnings: Sequence[str] = ()
