"""Finds the set of rewrites that is proven, and wins.

All of them are tried together first, which gives an answer early and keeps the gains that only
win together. Then each is left out in turn, for as long as the budget lasts.
"""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from ortdoctor.fixes.candidates import BrokenTransform, Builder, Candidate
from ortdoctor.fixes.runner import Runner
from ortdoctor.fixes.transform import Transform
from ortdoctor.measure.race import race
from ortdoctor.progress import Budget
from ortdoctor.runtime.client import WorkerError
from ortdoctor.runtime.session import Feeds, InMemory
from ortdoctor.schema.fix import FixStep, Proof
from ortdoctor.schema.measurement import Speedup

_NEGLIGIBLE_SHARE = 0.005
_NO_GAIN = "No gain beyond the noise."


@dataclass(frozen=True)
class Examined:
    proof: Proof | None
    objection: str = ""
    """Why the candidate cannot be used; empty if it can."""
    quote: str = ""


@dataclass(frozen=True)
class Winner:
    candidate: Candidate
    proof: Proof | None
    speedup: Speedup


@dataclass
class Search:
    runner: Runner
    base: InMemory
    builder: Builder
    examine: Callable[[Candidate], Examined]
    scenarios: Sequence[Feeds]
    shares: Mapping[str, float]
    """Of the run time, by operator. Empty if there is no profile."""
    winner: Winner | None = None
    """The best that is confirmed so far, so that an interrupted search still has an answer."""
    cut_short: bool = False
    """More time might have found a better choice."""
    _tried: dict[Transform, FixStep] = field(default_factory=dict)

    def run(self, transforms: Sequence[Transform]) -> None:
        chosen = self._worthwhile(transforms)
        began = time.monotonic()
        candidate, proof = self._admitted(chosen)
        if not candidate.changes:
            return
        self._confirm(candidate, proof, self.runner.budget.share(2 / (len(chosen) + 2)))
        reserve_s = time.monotonic() - began
        trimmed = self._trimmed(candidate, reserve_s)
        if trimmed.changes != candidate.changes:
            candidate, proof = self._admitted(list(trimmed.changes))
            if candidate.changes:
                self._confirm(candidate, proof, self.runner.budget)

    @property
    def steps(self) -> list[FixStep]:
        kept = self.winner.candidate.changes if self.winner else {}
        for transform, step in self._tried.items():
            if self.winner and transform in kept:
                step.status, step.proof = "kept", self.winner.proof
                step.speedup = self.winner.speedup if len(kept) == 1 else step.speedup
                step.reason = _why_kept(transform, step.speedup)
        return list(self._tried.values())

    def _worthwhile(self, transforms: Sequence[Transform]) -> list[Transform]:
        self.runner.progress.step("Looking for rewrites")
        found = self._build(transforms).changes
        for transform, count in found.items():
            step = FixStep(transform.id, transform.title, "dropped", _NO_GAIN, count)
            if not transform.cures and self._promise(transform) < _NEGLIGIBLE_SHARE:
                step.status, step.reason = "not-tried", "Its operators take next to no time."
            self._tried[transform] = step
        return [transform for transform in found if self._tried[transform].status == "dropped"]

    def _promise(self, transform: Transform) -> float:
        if not (self.shares and transform.operators):
            return 1.0
        return sum(self.shares.get(op_type, 0.0) for op_type in transform.operators)

    def _build(self, transforms: Sequence[Transform]) -> Candidate:
        try:
            return self.builder.build(transforms)
        except BrokenTransform as error:
            broken, cause = error.transform, type(error.__cause__).__name__
            reason = f"It failed on this model with {cause}, which is a bug in ortdoctor."
            self._tried[broken] = FixStep(broken.id, broken.title, "dropped", reason)
            return self._build([transform for transform in transforms if transform != broken])

    def _admitted(self, transforms: list[Transform]) -> tuple[Candidate, Proof | None]:
        """The transforms that pass together. A group that fails is halved to find the culprit."""
        accepted, proof = Candidate(self.base, {}), None
        groups = [transforms] if transforms else []
        while groups:
            group = groups.pop(0)
            if group is not transforms and not self.runner.budget.left:
                self.cut_short = True
                for step in map(self._tried.__getitem__, group):
                    step.status, step.reason = "not-tried", "It did not fit in the time."
                continue
            self.runner.progress.step(f"Proving {', '.join(t.id for t in group)}")
            candidate = self._build([*accepted.changes, *group])
            if candidate.changes == accepted.changes:
                continue
            result = self.examine(candidate)
            if not result.objection:
                accepted, proof = candidate, result.proof
            elif len(group) > 1:
                groups[:0] = [group[: len(group) // 2], group[len(group) // 2 :]]
            else:
                step = self._tried[group[0]]
                step.status, step.proof = "refused", result.proof
                step.reason, step.quote = result.objection, result.quote
        return accepted, proof

    def _confirm(self, candidate: Candidate, proof: Proof | None, budget: Budget) -> None:
        """It wins if no scenario is slower, and one is faster or it only cures findings."""
        self.runner.progress.step("Racing against the original")
        results = self._race(self.base, candidate.source, self.scenarios, budget)
        verdicts = {result.verdict for result in results}
        only_cures = all(transform.cures for transform in candidate.changes)
        if results and "slower" not in verdicts and ("faster" in verdicts or only_cures):
            shown = next((result for result in results if result.verdict == "faster"), results[0])
            self.winner = Winner(candidate, proof, shown)
        elif results and len(candidate.changes) == 1:
            step = self._tried[next(iter(candidate.changes))]
            step.speedup, step.reason = min(results, key=lambda result: result.ratio), ""

    def _trimmed(self, current: Candidate, reserve_s: float) -> Candidate:
        """Leave out what loses, and the doubtful ones unless they win as a group."""
        queue = sorted(current.changes, key=lambda t: (bool(t.cures), -self._promise(t)))
        doubtful = [transform for transform in queue if not transform.cures]
        for position, transform in enumerate(queue):
            spare_s = self.runner.budget.left - 2 * reserve_s
            if len(current.changes) < 2:
                break
            if spare_s < reserve_s:
                self.cut_short = True
                break
            if transform not in current.changes:
                continue
            self.runner.progress.step(f"Racing {transform.id}")
            budget = Budget(spare_s / (len(queue) - position))
            without, speedup = self._leave_out(current, [transform], budget)
            step = self._tried[transform]
            if speedup is None:
                continue
            step.speedup, step.reason = speedup, ""
            if speedup.verdict == "faster" and transform in doubtful:
                doubtful.remove(transform)
            elif speedup.verdict == "slower" or (speedup.ratio <= 1 and not transform.cures):
                current = without
        return self._without_idle(current, [t for t in doubtful if t in current.changes], reserve_s)

    def _without_idle(
        self, current: Candidate, group: list[Transform], reserve_s: float
    ) -> Candidate:
        rest = [transform for transform in current.changes if transform not in group]
        spare_s = self.runner.budget.left - reserve_s
        if not group or not rest:  # The race against the original decides.
            return current
        if spare_s < reserve_s:
            return current if self.winner else self._build(rest)
        self.runner.progress.step("Racing the smaller gains together")
        without, speedup = self._leave_out(current, group, Budget(spare_s / 2))
        return current if speedup is None or speedup.verdict == "faster" else without

    def _leave_out(
        self, current: Candidate, group: list[Transform], budget: Budget
    ) -> tuple[Candidate, Speedup | None]:
        """The candidate without these, and how much faster it is with them."""
        without = self._build([t for t in current.changes if t not in group])
        results = self._race(without.source, current.source, self.scenarios[:1], budget)
        return without, next(iter(results), None)

    def _race(
        self, old: InMemory, new: InMemory, scenarios: Sequence[Feeds], budget: Budget
    ) -> list[Speedup]:
        try:
            with self.runner.open(old) as baseline, self.runner.open(new) as challenger:
                return [
                    race(baseline, challenger, feeds, budget.share(1 / (len(scenarios) - done)))
                    for done, feeds in enumerate(scenarios)
                ]
        except WorkerError:
            if old is self.base:
                raise
            return []  # A subset that was never examined need not run.


def _why_kept(transform: Transform, speedup: Speedup | None) -> str:
    if speedup and speedup.verdict == "faster":
        return ""
    return (
        f"It cures `{transform.cures}`." if transform.cures else "It wins together with the others."
    )
