"""Decides which set-ups to time, in the seconds that a full grid would far exceed.

It times each way to share the cores at the smallest batch, grows the batch for the best of them,
and spends the rest on timing the leaders again in turn, since one timing can be lucky.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from statistics import fmean, median_high
from typing import NamedTuple

import numpy as np

from ortdoctor.progress import Budget
from ortdoctor.schema.throughput import ServingPoint

_TURN_S = 0.3
_TURNS_IN_BUDGET = 40
_RUNS_PER_TURN = 4
"""For each caller: one to warm up, two that count, and one that is under way at the end."""
_SCREENING_SHARE = 0.7
_CLIMBERS, _FINALISTS, _MOST_TURNS = 3, 3, 6
_NOISE = 1.03
_WITHIN_REACH = 1.25
"""One short timing can be off by this much."""
_STALL = 1.8
_SECOND_CHANCE_SHARE = 0.4
_FEWEST_RUNS = 40
"""For a p95 that a limit is held against."""


class SetUp(NamedTuple):
    batch: int
    threads: int
    callers: int


Timer = Callable[[SetUp, float], Sequence[Sequence[float]] | None]
"""Gives each caller's times in ms over so many seconds, or None if the set-up cannot run."""


@dataclass
class _Timings:
    rates: list[float] = field(default_factory=list)
    turns_ms: list[list[float]] = field(default_factory=list)

    @property
    def samples_ms(self) -> list[float]:
        """From the fourth turn on, the worst is left out, as one stall would set the p95."""
        turns = sorted(self.turns_ms, key=fmean)[: -1 if len(self.turns_ms) > 3 else None]
        return [ms for turn in turns for ms in turn]


class Search:
    def __init__(self, timer: Timer, max_latency_ms: float | None, budget: Budget) -> None:
        self._timer, self._budget = timer, budget
        self._limit_ms = max_latency_ms or math.inf
        self._turn_s = min(_TURN_S, budget.left / _TURNS_IN_BUDGET)
        self._timings: dict[SetUp, _Timings] = {}
        self.points: dict[SetUp, ServingPoint] = {}
        self.cut_short = False
        """A set-up that might have won was left out for lack of time."""

    def run(
        self, layouts: Sequence[tuple[int, int]], batches: range, own_batch: int = 1
    ) -> ServingPoint | None:
        """`layouts` are pairs of threads and callers, of which the first is timed in any case.

        `own_batch` is the user's, which a short search might not climb to.
        """
        screening = self._budget.share(_SCREENING_SHARE)
        first, *others = (SetUp(batches[0], *layout) for layout in layouts)
        if not self._time(first):
            return None
        if own_batch > first.batch:
            expected_ms = self.points[first].median_ms * own_batch / first.batch
            self._try(first._replace(batch=own_batch), expected_ms, screening.share(0.3))
        for set_up in others:
            self._try(set_up, self.points[first].median_ms * set_up.callers, screening)
        for _ in range(2):
            self._second_chance(screening)
            starts = [one for one in self.points if one.batch == first.batch and self._may_fit(one)]
            climbers = sorted(starts, key=self._rate, reverse=True)[:_CLIMBERS]
            # A batch helps most where one run has all the threads, however that started.
            climbers += [first] if first in starts and first not in climbers else []
            while climbers:
                climbers = [up for one in climbers if (up := self._climb(one, batches, screening))]
        self._settle()
        return self._best()

    def _second_chance(self, budget: Budget) -> None:
        """Another program can halve one timing, which must not rule a set-up out."""
        budget, top = budget.share(_SECOND_CHANCE_SHARE), self._top_rate()
        for one in sorted(self.points, key=self._rate, reverse=True):
            point, is_new = self.points[one], len(self._timings[one].rates) == 1
            is_near = point.items_per_s * _STALL > top and point.median_ms < self._limit_ms * _STALL
            if is_new and is_near and self._affords(point.median_ms, budget):
                self._time(one)

    def _climb(self, at: SetUp, batches: range, budget: Budget) -> SetUp | None:
        """One step to a larger batch. None once that gains nothing, or breaks the limit."""
        line = [one for one in self.points if one[1:] == at[1:]]
        over = min((one.batch for one in line if one > at and not self._fits(one)), default=0)
        batch = (at.batch + over) // 2 if over else min(2 * at.batch, batches[-1])
        if batch < at.batch * 1.2:
            return None
        up = at._replace(batch=batch)
        expected_ms = self.points[at].median_ms * batch / at.batch
        if up not in self.points and not self._try(up, expected_ms, budget):
            return None
        gain = self._rate(up) / self._rate(at)
        if not self._fits(up):  # Something between the two may fit.
            return at if gain > _NOISE else None
        earlier = [self._rate(one) for one in line if one.batch <= batch // 4]
        has_stalled = earlier and self._rate(up) < max(earlier) * _NOISE**2
        is_behind = gain < _NOISE and self._rate(up) * _WITHIN_REACH < self._top_rate()
        return None if has_stalled or is_behind else up

    def _settle(self) -> None:
        while True:
            pending = [one for one in self._leaders() if self._is_unsure(one)]
            pending.sort(key=lambda one: len(self._timings[one].rates))
            if not any(
                self._affords(self.points[s].median_ms, self._budget) and self._time(s)
                for s in pending
            ):
                return

    def _leaders(self) -> list[SetUp]:
        """The fastest that fit, and those that are faster still and only just miss the limit."""
        ranked = sorted(self.points, key=self._rate, reverse=True)
        if not (fitting := list(filter(self._fits, ranked))):
            return sorted(ranked, key=lambda one: self.points[one].p95_ms)[:2]
        top = self._rate(fitting[0])
        near = [one for one in fitting[:_FINALISTS] if self._rate(one) * _WITHIN_REACH > top]
        faster = ranked[: ranked.index(fitting[0])]
        return near + [one for one in faster if self._may_fit(one)][:2]

    def _is_unsure(self, set_up: SetUp) -> bool:
        turns, point = len(self._timings[set_up].rates), self.points[set_up]
        is_close = point.p95_ms * _WITHIN_REACH > self._limit_ms and point.run_count < _FEWEST_RUNS
        return turns < _MOST_TURNS * (2 if is_close else 1)

    def _best(self) -> ServingPoint | None:
        """Of those that are as fast as any, the one that answers soonest."""
        fitting = list(filter(self._fits, self.points))
        fitting = [one for one in fitting if len(self._timings[one].rates) > 1] or fitting
        top = max(map(self._rate, fitting), default=0)
        equal = (self.points[one] for one in fitting if self._rate(one) * _NOISE >= top)
        return min(equal, key=lambda point: point.p95_ms, default=None)

    def _rate(self, set_up: SetUp) -> float:
        return self.points[set_up].items_per_s

    def _top_rate(self) -> float:
        return max(map(self._rate, filter(self._fits, self.points)), default=0)

    def _fits(self, set_up: SetUp) -> bool:
        return self.points[set_up].p95_ms <= self._limit_ms

    def _may_fit(self, set_up: SetUp) -> bool:
        """One stall can set the p95 of a short timing, but not its median."""
        return self.points[set_up].median_ms <= self._limit_ms

    def _affords(self, run_ms: float, budget: Budget) -> bool:
        return max(self._turn_s, _RUNS_PER_TURN * run_ms / 1000) < budget.left

    def _try(self, set_up: SetUp, expected_ms: float, budget: Budget) -> bool:
        if not self._affords(expected_ms, budget):
            self.cut_short = True
            return False
        return self._time(set_up)

    def _time(self, set_up: SetUp) -> bool:
        if (callers := self._timer(set_up, self._turn_s)) is None:
            return False
        timings = self._timings.setdefault(set_up, _Timings())
        timings.rates.append(sum(1000 * set_up.batch / fmean(times) for times in callers))
        timings.turns_ms.append([ms for times in callers for ms in times])
        median_ms, p95_ms = np.percentile(timings.samples_ms, [50, 95]).tolist()
        rate, count = median_high(timings.rates), len(timings.samples_ms)
        self.points[set_up] = ServingPoint(*set_up, rate, p95_ms, median_ms, count)
        return True
