"""The one comparison: a variant's outputs against those of another."""

import math
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from onnx import TensorProto, numpy_helper

from ortdoctor.comparing.metrics import Outputs, Tolerance, differences, is_float_array
from ortdoctor.comparing.variant import Variant
from ortdoctor.edit.saving import embed
from ortdoctor.model.skeleton import Skeleton
from ortdoctor.model.walk import all_tensors, copy_of
from ortdoctor.ort.session import Feeds

_VECTOR_SIZES = range(16, 20_000)
_ULPS = 4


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

    def nudged_outputs(self, nudge: float) -> Sequence[Outputs]:
        """With the inputs and biases moved by this share."""
        nudged = self.variant.with_model(_nudged_vectors(self.variant.model, nudge))
        return nudged.outputs([_nudged_inputs(case, nudge) for case in self.cases])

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
            probes = [self.nudged_outputs(nudge)]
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


def _nudged_inputs(feeds: Feeds, share: float) -> Feeds:
    return {
        name: _nudged(value, 1, share) if is_float_array(value) else value
        for name, value in feeds.items()
    }


def _nudged_vectors(source: Skeleton, share: float) -> Skeleton:
    """Moves the biases and gains, which reaches a model whose inputs are integers."""
    proto = copy_of(source.proto)
    for tensor in all_tensors(proto):
        is_vector = math.prod(tensor.dims) == max(tensor.dims, default=0) in _VECTOR_SIZES
        if is_vector and tensor.data_type == TensorProto.FLOAT:
            embed(tensor, source.data_folder)
            data = _nudged(numpy_helper.to_array(tensor), _ULPS, share)
            tensor.CopyFrom(numpy_helper.from_array(data, tensor.name))
    return Skeleton(proto, source.data_folder)


def _nudged(array: Any, ulps: int, share: float) -> Any:
    """Whole numbers are left as they are, since they are often sizes, switches or masks."""
    signs = np.random.default_rng(0).choice([-1, 1], array.shape).astype(array.dtype)
    with np.errstate(all="ignore"):  # Infinities count as whole numbers.
        step = np.maximum(ulps * np.abs(np.spacing(array)), share * np.abs(array))
        return np.where(array == np.round(array), array, array + signs * step).astype(array.dtype)
