"""The hard inputs that the original accepts, and how a candidate is held to them.

Each is judged beside one usual case, which gives the outputs their scale. Pooled with all, one
that amplifies rounding would widen the tolerance for the rest.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice

import numpy as np

from ortdoctor.comparing.attempts import Attempts
from ortdoctor.comparing.metrics import Outputs, Tolerance, is_float_array, largest_difference
from ortdoctor.comparing.reference import Reference
from ortdoctor.comparing.variant import Variant
from ortdoctor.fixes.proof import hard_inputs
from ortdoctor.fixes.proof.cases import fits, frozen_axes
from ortdoctor.fixes.proof.regional import compare_regions
from ortdoctor.model.randomness import is_random
from ortdoctor.model.skeleton import Skeleton
from ortdoctor.ort.process import WorkerError
from ortdoctor.ort.session import Feeds
from ortdoctor.progress import Budget
from ortdoctor.words import listed, quoted, shape_text
from ortdoctor.workload.workload import Case, Workload

_FEWEST, _MOST, _MOST_ATTEMPTS = 6, 80, 400
_MOST_CRASHES = 4
_BUDGET_SHARE, _SHORTEST_S = 0.025, 0.5
_TIMEOUT_S = 30
_MOST_OUTPUT_BYTES = 200_000_000
_FEWEST_EXAMINED, _EXAMINING_S = 3, 2.0
_FLIPPED_ROUNDING = 0.25
"""How far an output may move when a rounding inside the model goes the other way."""


@dataclass(frozen=True)
class Fault:
    text: str
    difference: float | None = None


@dataclass(frozen=True)
class HardCases:
    variant: Variant
    cases: Sequence[Feeds] = ()
    outputs: Sequence[Outputs] = ()

    def on(self, variant: Variant) -> "HardCases":
        """Those that another model or runtime accepts, with its outputs."""
        return _accepted(variant, self.cases, Budget(math.inf))

    def judge(
        self, candidate: Skeleton, usual: Reference, tolerance: Tolerance, *, by_regions: bool
    ) -> Fault | list[Feeds]:
        """The first fault, or else the cases on which the two were shown to agree."""
        actual: list[Outputs] = []
        if not self.cases:
            return []
        with self.variant.with_model(candidate).open() as session:
            for feeds in self.cases:
                try:
                    actual.append(session.outputs(feeds))
                except WorkerError:
                    return Fault(f"The result fails on {_described(feeds)}, and the original runs.")
        scale, pairs = usual.outputs[0], zip(self.outputs, actual, strict=True)
        gaps = [largest_difference([scale, old], [scale, new]) for old, new in pairs]
        ranked = sorted(zip(gaps, self.cases, strict=True), key=lambda pair: -pair[0])
        agreed = [feeds for gap, feeds in ranked if gap <= tolerance.allowed]
        suspects = [feeds for gap, feeds in ranked if gap > tolerance.allowed]
        if suspects and by_regions and self._regions_agree(candidate, suspects, tolerance):
            return agreed + suspects
        budget = Budget(_EXAMINING_S)
        for count, feeds in enumerate(suspects):
            if count >= _FEWEST_EXAMINED and not budget.left:
                break
            if fault := self._examine(candidate, [usual.cases[0], feeds], tolerance, by_regions):
                return fault
        return agreed

    def _examine(
        self, candidate: Skeleton, pair: list[Feeds], tolerance: Tolerance, by_regions: bool
    ) -> Fault | None:
        """Both run afresh, since ORT can return leftover memory for an empty input."""
        feeds = pair[-1]
        try:
            actual = self.variant.with_model(candidate).outputs(pair)
            found = Reference(self.variant, pair).compare(actual, tolerance)
        except WorkerError:  # The original runs this case only with its optimizations on.
            return None
        if found is None or found.verdict != "different":
            return None
        may_be_rounding = by_regions or found.difference < _FLIPPED_ROUNDING
        if may_be_rounding and self._regions_agree(candidate, [feeds], tolerance):
            return None
        how = "its shape, type or NaNs" if found.difference == math.inf else "its values"
        difference = found.difference if math.isfinite(found.difference) else None
        return Fault(f"{quoted(found.output)} changes {how} on {_described(feeds)}.", difference)

    def _regions_agree(self, candidate: Skeleton, cases: list[Feeds], tolerance: Tolerance) -> bool:
        regions = compare_regions(self.variant, candidate, cases)
        return bool(regions and regions.tensor_count and regions.difference <= tolerance.allowed)


def choose_hard_cases(
    variant: Variant, workload: Workload, result: Skeleton, budget: Budget, *, any_values: bool
) -> HardCases:
    """Without `any_values`, only sizes and defaults vary: a fix of precision changes the range."""
    budget, fixed = Budget(max(_SHORTEST_S, budget.left * _BUDGET_SHARE)), frozen_axes(result)
    free = [
        dimension
        for dimension in workload.model.facts.free_dimensions
        if not any((axis.input, axis.index) in fixed for axis in dimension.axes)
    ]
    variant = replace(variant, timeout_s=min(variant.timeout_s, _TIMEOUT_S))
    with Attempts(variant) as attempts:
        starts = _distinct(workload, hard_inputs.small_starts(workload, free))
        start = next((case for case in starts if attempts.run(workload.feeds(case))), None)
    if start is None:
        return HardCases(variant)
    sized = _distinct(workload, chain([start], hard_inputs.awkward_sizes(workload, start, free)))
    feeds = workload.feeds(start, seed=1)
    by_size = (workload.feeds(case, seed) for seed, case in enumerate(sized))
    graph, usual = workload.model.graph, workload.feeds()
    others = chain(
        islice(hard_inputs.changed_defaults(graph, usual), 1),
        hard_inputs.changed_defaults(graph, feeds),
        hard_inputs.in_turn(
            hard_inputs.other_values(workload, feeds), hard_inputs.with_outlier(workload, usual)
        )
        if any_values
        else (),
    )
    cases = hard_inputs.in_turn(by_size, by_size, others)
    fitting = (case for case in islice(cases, _MOST_ATTEMPTS) if fits(fixed, case))
    return _accepted(variant, fitting, budget)


def _distinct(workload: Workload, cases: Iterable[Case]) -> Iterator[Case]:
    seen = set()
    for case in cases:
        if (shapes := str(workload.shapes(case))) not in seen:
            seen.add(shapes)
            yield case


def _accepted(variant: Variant, cases: Iterable[Feeds], budget: Budget) -> HardCases:
    kept: list[Feeds] = []
    outputs: list[Outputs] = []
    held_bytes = 0
    with Attempts(variant) as attempts:
        for feeds in cases:
            if (ran := attempts.run(feeds)) and not _is_garbage(feeds, ran.values):
                kept.append(feeds)
                outputs.append(ran.values)
                held_bytes += sum(ran.byte_counts.values())
            affordable = budget.left and held_bytes < _MOST_OUTPUT_BYTES
            if len(kept) >= (_MOST if affordable else _FEWEST):
                break
            if attempts.crash_count >= _MOST_CRASHES and not budget.left:
                break
    if is_random(variant.model):  # The runs that were left out drew numbers too.
        return HardCases(variant, kept, variant.outputs(kept))
    return HardCases(variant, kept, outputs)


def _is_garbage(feeds: Feeds, outputs: Outputs) -> bool:
    """Where NaN lands is a matter of chance. A mean over nothing is NaN by rule, though."""
    is_empty = any(isinstance(value, np.ndarray) and not value.size for value in feeds.values())
    return not is_empty and any(np.isnan(x).any() for x in outputs.values() if is_float_array(x))


def _described(feeds: Feeds) -> str:
    parts = []
    for name, value in feeds.items():
        part = f"{quoted(name)} {shape_text(np.shape(value))}"
        if isinstance(value, np.ndarray) and value.size and value.dtype.kind in "fiu":
            low, high = f"{value.min():.6g}", f"{value.max():.6g}"
            part += f" ({low})" if low == high else f" ({low} to {high})"
        parts.append(part)
    return listed(parts)
