"""Finds the set of rewrites that is proven, and wins.

All of them are tried together first, which gives an answer early and keeps the gains that only
win together. Then each is left out in turn, for as long as the budget lasts.
"""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from ortdoctor.fixes.admission import Admission, Verdict
from ortdoctor.fixes.candidates import BrokenTransform, Builder, Candidate
from ortdoctor.fixes.runner import Runner
from ortdoctor.fixes.transform import Transform
from ortdoctor.measure.race import RUNS_PER_RACE, race
from ortdoctor.measure.statistics import SESSION_NOISE, is_settled
from ortdoctor.progress import Budget
from ortdoctor.runtime.client import WorkerError
from ortdoctor.runtime.session import Feeds, InMemory
from ortdoctor.schema.fix import FixStep, Proof
from ortdoctor.schema.measurement import Speedup

_NEGLIGIBLE_SHARE = 0.005
_SHORTEST_TURN_S = 0.06


@dataclass(frozen=True)
class Winner:
    candidate: Candidate
    proof: Proof | None
    speedup: Speedup


@dataclass
class Search:
    runner: Runner
    builder: Builder
    admission: Admission
    scenarios: Sequence[Feeds]
    shares: Mapping[str, float]
    """Of the run time, by operator. Empty if there is no profile."""
    winner: Winner | None = None
    """The best that is confirmed so far, so that an interrupted search still has an answer."""
    cut_short: bool = False
    """More time might have found a better choice."""
    _tried: dict[Transform, FixStep] = field(default_factory=dict)
    _shortest_race_s: float = 0.0

    def run(self, transforms: Sequence[Transform]) -> None:
        self.runner.progress.step("Looking for rewrites")
        found = self._build([t for t in transforms if self._promise(t) >= _NEGLIGIBLE_SHARE])
        for transform, count in found.changes.items():
            reason = "It shows no gain beyond the noise."
            self._tried[transform] = FixStep(
                transform.id, transform.title, "dropped", reason, count
            )
        candidate = self._admitted(found)
        budget = self.runner.budget
        settled = self._confirm(candidate, budget.share(2 / (len(candidate.changes) + 2)))
        trimmed = self._trimmed(candidate)
        if trimmed.changes != candidate.changes:
            self._confirm(self._admitted(trimmed), budget)
        elif not settled and budget.left > 2 * self._shortest_race_s:
            self._confirm(candidate, budget)
        cures = [transform for transform in trimmed.changes if transform.cures]
        if not self.winner and 0 < len(cures) < len(trimmed.changes):
            self._confirm(self._admitted(self._build(cures)), budget)

    @property
    def has_gain(self) -> bool:
        return self.winner is not None and self.winner.speedup.verdict == "faster"

    @property
    def steps(self) -> list[FixStep]:
        kept = self.winner.candidate.changes if self.winner else {}
        gainers = [t for t in kept if not (t.cures and _is_same(self._tried[t].speedup))]
        gainers = [t for t in gainers if not t.lifts_caution_of]
        for transform, step in self._tried.items():
            if self.winner and transform in kept:
                step.status, step.proof = "kept", self.winner.proof
                step.speedup = self.winner.speedup if gainers == [transform] else step.speedup
                step.reason = _why_kept(transform, step.speedup)
        return list(self._tried.values())

    def _promise(self, transform: Transform) -> float:
        if transform.cures or not (self.shares and transform.operators):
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

    def _admitted(self, candidate: Candidate) -> Candidate:
        """Placement comes first, as it costs far less than a proof."""
        placed = self._passing(candidate, self.admission.placement)
        return self._passing(placed, self.admission.verdict)

    def _passing(self, whole: Candidate, check: Callable[[Candidate], Verdict]) -> Candidate:
        """The transforms that pass together. A group that fails is halved to find the culprit."""
        accepted, groups = self._build([]), [list(whole.changes)]
        while groups:
            group = groups.pop(0)
            if len(group) < len(whole.changes) and not self.runner.budget.left:
                self._leave_untried(group)
                continue
            candidate = self._build([*accepted.changes, *group])
            if candidate.changes == accepted.changes:
                continue
            verdict = check(candidate)
            if not verdict.objection:
                accepted = candidate
            elif len(group) > 1:
                groups[:0] = [group[: len(group) // 2], group[len(group) // 2 :]]
            else:
                step = self._tried[group[0]]
                step.status, step.proof = "refused", verdict.proof
                step.reason, step.quote = verdict.objection, verdict.quote
        return accepted

    def _leave_untried(self, group: list[Transform]) -> None:
        self.cut_short = True
        for step in (self._tried[transform] for transform in group):
            step.status, step.reason = "not-tried", "It did not fit in the time."

    def _confirm(self, candidate: Candidate, budget: Budget) -> bool:
        """It wins if no scenario is slower, and one is faster or it only cures findings.

        Returns whether a longer race would say the same.
        """
        if not candidate.changes:
            return True
        self.runner.progress.step("Racing against the original")
        results = self._race(self.builder.base, candidate.source, self.scenarios, budget)
        best = max(results, key=lambda result: (result.verdict == "faster", result is results[0]))
        slower = [result for result in results if result.verdict == "slower"]
        if not slower and (best.verdict == "faster" or all(t.cures for t in candidate.changes)):
            self.winner = Winner(candidate, self.admission.verdict(candidate).proof, best)
        elif self.winner and self.winner.candidate is candidate:
            self.winner = None
        if len(candidate.changes) == 1:
            step = self._tried[next(iter(candidate.changes))]
            step.speedup, step.reason = (slower or results)[0], ""
        return all(map(is_settled, results))

    def _trimmed(self, current: Candidate) -> Candidate:
        """Leave out what loses, and the small gains unless they win as a group."""
        queue = sorted(current.changes, key=lambda t: (bool(t.cures), -self._promise(t)))
        small = [transform for transform in queue if not transform.cures]
        for position, transform in enumerate(queue):
            if transform not in current.changes or len(current.changes) < 2:
                continue
            without, speedup = self._leave_out(current, [transform], len(queue) - position + 1)
            if speedup is None:
                continue
            self._tried[transform].speedup, self._tried[transform].reason = speedup, ""
            if speedup.verdict == "faster" and transform in small:
                small.remove(transform)
            elif speedup.verdict == "slower" or (_is_idle(speedup) and not transform.cures):
                current = without
        return self._without_small_gains(current, [t for t in small if t in current.changes])

    def _without_small_gains(self, current: Candidate, group: list[Transform]) -> Candidate:
        if len(group) in (0, len(current.changes)):  # The race against the original decides.
            return current
        without, speedup = self._leave_out(current, group, 1)
        if speedup is None or speedup.verdict == "faster":
            return current
        # A race that was too short to tell must not undo the one that the whole has won.
        return current if self.has_gain and not is_settled(speedup) else without

    def _leave_out(
        self, current: Candidate, group: list[Transform], races_to_go: int
    ) -> tuple[Candidate, Speedup | None]:
        """The candidate without these, and how much faster it is with them, if time allows."""
        confirming_s = self.admission.last_proof_s + 2 * self._shortest_race_s
        spare_s = self.runner.budget.left - confirming_s - self.builder.last_build_s
        if spare_s < self._shortest_race_s:
            self.cut_short = True
            return current, None
        self.runner.progress.step(f"Racing without {', '.join(t.id for t in group)}")
        without = self._build([t for t in current.changes if t not in group])
        budget = Budget(spare_s / races_to_go)
        try:
            return without, self._race(without.source, current.source, self.scenarios[:1], budget)[
                0
            ]
        except WorkerError:  # A subset that was never examined need not run.
            return current, None

    def _race(
        self, old: InMemory, new: InMemory, scenarios: Sequence[Feeds], budget: Budget
    ) -> list[Speedup]:
        began = time.monotonic()
        with self.runner.open(old) as baseline, self.runner.open(new) as challenger:
            loading_s = time.monotonic() - began
            results = [
                race(baseline, challenger, feeds, budget.share(1 / (len(scenarios) - done)))
                for done, feeds in enumerate(scenarios)
            ]
        run_s = max(_SHORTEST_TURN_S, min(results[0].baseline_ms) / 1000)
        self._shortest_race_s = loading_s + RUNS_PER_RACE * run_s
        return results


def _is_same(speedup: Speedup | None) -> bool:
    return speedup is not None and speedup.verdict == "same"


def _is_idle(speedup: Speedup) -> bool:
    """It shows no gain, and the race was precise enough to have shown one."""
    return speedup.ratio <= 1 and speedup.high < 1 + 2 * SESSION_NOISE


def _why_kept(transform: Transform, speedup: Speedup | None) -> str:
    if speedup and speedup.verdict == "faster":
        return ""
    if transform.lifts_caution_of:
        return f"It makes `{transform.lifts_caution_of}` safe on any processor."
    return f"It cures `{transform.cures}`." if transform.cures else "It wins with the others."
