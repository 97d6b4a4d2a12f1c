"""Works out which sizes of one axis run, from nothing but a test of single sizes."""

from collections.abc import Callable, Iterable, Sequence
from itertools import groupby
from typing import NamedTuple

_OFFSETS = (1, 2, 5, 11, 19, 37)
"""In steps. Strided networks take sizes in runs, so neighbours alone would mislead."""
_USUAL_STEPS = (2, 3, 4, 5, 7, 8, 14, 16, 32, 64)
_USUAL_SIZES = (*(2**power for power in range(13)), 3, 28, 48, 80, 96, 224, 299, 320, 384, 640)
_FEWEST_WORKING = 3


class OutOfRuns(Exception):
    """Raised by a test that can give no answer for a size."""


class Rule(NamedTuple):
    least: int | None = None
    most: int | None = None
    step: int = 1
    remainder: int = 0
    only: Sequence[int] = ()


class SizeSearch:
    """`start` is known to run. No size above `largest` is tried. `hints` may be limits."""

    def __init__(
        self, runs: Callable[[int], bool], start: int, largest: int, hints: Iterable[int] = ()
    ) -> None:
        self._runs, self._start, self._largest = runs, start, largest
        self._hints = sorted(set(hints))
        self.results = {start: True}

    def works(self, size: int) -> bool:
        if size not in self.results:
            self.results[size] = self._runs(size)
        return self.results[size]

    def rule(self) -> Rule:
        """Raises OutOfRuns, unless only the search for an upper limit is cut short."""
        start = self._start
        divisors = [step for step in range(1, start + 1) if not start % step]
        for step in (*divisors, *(step for step in _USUAL_STEPS if start % step)):
            if self._holds(step):
                least = self._least(step)
                most = self._most(step)
                if self._is_one_run(step):
                    return Rule(least, most, step, start % step)
        for size in (size for size in _USUAL_SIZES if size <= min(self._largest, 8 * start)):
            self.works(size)
        return Rule(only=self._working(1))

    def nearest(self, rule: Rule, size: int) -> list[int]:
        """One size that runs on each side of this one, where there is any."""
        below = size - 1 - (size - 1 - rule.remainder) % rule.step
        above = size + 1 + (rule.remainder - size - 1) % rule.step
        for one in (below, above) if rule.step > 1 else ():
            if (rule.least or 1) <= one <= (rule.most or self._largest):
                self.works(one)
        working = self._working(rule.step)
        return [n for n in working if n < size][-1:] + [n for n in working if n > size][:1]

    def _on_grid(self, step: int) -> list[int]:
        return sorted(size for size in self.results if (size - self._start) % step == 0)

    def _working(self, step: int) -> list[int]:
        return [size for size in self._on_grid(step) if self.results[size]]

    def _is_one_run(self, step: int) -> bool:
        """No size that fails lies between two that work."""
        return (
            sum(works for works, _ in groupby(map(self.results.get, self._on_grid(step))) if works)
            == 1
        )

    def _holds(self, step: int) -> bool:
        start = self._start
        sizes = [start + sign * offset * step for offset in _OFFSETS for sign in (-1, 1)]
        scaled = [start // 2, 2 * start] if step == 1 else []
        for size in (*scaled, *sizes):
            if not self._is_one_run(step):
                return False
            if 0 < size <= min(self._largest, max(2 * start, start + 2 * step, _OFFSETS[-1])):
                self.works(size)
        return self._is_one_run(step) and len(self._working(step)) >= _FEWEST_WORKING

    def _least(self, step: int) -> int | None:
        if self.works(smallest := (self._start - 1) % step + 1):
            return None
        low = self._working(step)[0]
        return self._edge(low, max([smallest, *(n for n in self._on_grid(step) if n < low)]), step)

    def _most(self, step: int) -> int | None:
        try:
            while True:
                high = self._working(step)[-1]
                if failing := [size for size in self._on_grid(step) if size > high]:
                    return self._edge(high, failing[0], step)
                further = min(2 * high + step, self._largest)
                if (further := high + (further - high) // step * step) <= high:
                    return None
                self.works(further)
        except OutOfRuns:
            return None

    def _edge(self, good: int, bad: int, step: int) -> int:
        """The last size that runs on the way from one to the other."""
        while (count := abs(bad - good) // step) > 1:
            toward = step if bad > good else -step
            between = range(good + toward, bad, toward)
            # A size just past a limit fails early, so it is the cheaper one to try first.
            hinted = (n for hint in self._hints for n in (hint + step, hint) if n in between)
            size = next(hinted, between[(count - 1) // 2])
            good, bad = (size, bad) if self.works(size) else (good, size)
        return good
