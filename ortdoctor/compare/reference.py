"""The one comparison: a variant's outputs against those of another."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from ortdoctor.compare.metrics import Outputs, Tolerance, differences, is_float_array
from ortdoctor.compare.nudging import nudged_inputs, nudged_vectors
from ortdoctor.compare.variant import Variant
from ortdoctor.ort.session import Feeds


class Comparison(NamedTuple):
    """The verdict, with the figures of the output that decided it."""

    verdict: Literal["equal", "different", "inconclusive"]
    output: str
    difference: float
    allowed: float
    sensitivity: float = 0.0
    """Zero unless the difference was large enough for it to be measured."""


class Reference:
    """A variant and its outputs on some cases, for other outputs to be compared with."""

    def __init__(
        self, variant: Variant, cases: Sequence[Feeds], outputs: Sequence[Outputs] | None = None
    ) -> None:
        self.variant, self.cases, self._outputs = variant, cases, outputs
        self._sensitivities: dict[float, dict[str, float]] = {}

    @property
    def outputs(self) -> Sequence[Outputs]:
        if self._outputs is None:
            self._outputs = self.variant.outputs(self.cases)
        return self._outputs

    def compare(self, actual: Sequence[Outputs], tolerance: Tolerance) -> Comparison | None:
        """None if the tolerance passes over every output."""
        found = differences(self.outputs, actual)
        if tolerance.allows_ties:
            found = {name: found[name] for name in found if self._is_continuous(name, actual)}
        judged = [self._judge(name, difference, tolerance) for name, difference in found.items()]
        return max(judged, key=_badness, default=None)

    def _judge(self, name: str, difference: float, tolerance: Tolerance) -> Comparison:
        if difference <= tolerance.allowed:
            return Comparison("equal", name, difference, tolerance.allowed)
        moved = self._sensitivity(tolerance.nudge)[name]
        allowed = max(tolerance.allowed, tolerance.margin * moved)
        if difference > max(allowed, tolerance.doubtful_margin * moved):
            return Comparison("different", name, difference, allowed, moved)
        if difference > allowed or allowed > tolerance.widest:
            return Comparison("inconclusive", name, difference, allowed, moved)
        return Comparison("equal", name, difference, allowed, moved)

    def _sensitivity(self, nudge: float) -> dict[str, float]:
        """How far each output moves on a nudge to the inputs and biases, or without fusions."""
        if nudge not in self._sensitivities:
            variant, cases = self.variant, self.cases
            nudged = variant.with_model(nudged_vectors(variant.model, nudge))
            probes = [nudged.outputs([nudged_inputs(case, nudge) for case in cases])]
            if not variant.by_evaluator:
                probes.append(variant.with_options(optimization="disabled").outputs(cases))
            moves = [differences(self.outputs, probe) for probe in probes]
            self._sensitivities[nudge] = {n: max(move[n] for move in moves) for n in moves[0]}
        return self._sensitivities[nudge]

    def _is_continuous(self, name: str, actual: Sequence[Outputs]) -> bool:
        return all(
            is_float_array(old[name]) and old[name].shape == np.shape(new[name])
            for old, new in zip(self.outputs, actual, strict=True)
        )


def _badness(comparison: Comparison) -> tuple[int, float]:
    return ("equal", "inconclusive", "different").index(comparison.verdict), comparison.difference
