"""The one measure of how far outputs are apart, and how much of that is only rounding."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, zip_longest
from typing import Any

import numpy as np
from numpy.typing import NDArray

Outputs = Mapping[str, Any]

MASKED = 9000.0
"""Larger values may be a mask's stand-in for infinity, and must not set an output's scale."""
_FAINT = 0.01
_LEVELS = 1000
_MIN_LEVELS = 6
_SAMPLE_SIZE = 200_000


@dataclass(frozen=True)
class Tolerance:
    """All figures are in the measure of `differences`.

    An output's sensitivity is how far it moves when the inputs and biases are nudged.
    """

    allowed: float
    """A difference up to this passes in any model."""
    nudge: float
    """The share by which values are nudged. It is never less than float32's own rounding."""
    margin: float
    """A difference up to this many times the output's sensitivity passes too."""
    doubtful_margin: float
    """Beyond `margin` and up to this, it is inconclusive."""
    widest: float
    """A margin that reaches beyond this could hide a fault, so passing it is inconclusive."""
    allows_ties: bool = False
    """Integer outputs and changed shapes are passed over, as a near tie can move those."""


# A few nudges find less than the worst that rounding can do.
FLOAT32 = Tolerance(1e-4, nudge=0, margin=4, doubtful_margin=16, widest=0.01)
# GPUs multiply in TF32 or float16, which keep 10 bits.
OTHER_DEVICE = Tolerance(
    0.05, nudge=2**-11, margin=10, doubtful_margin=10, widest=0.5, allows_ties=True
)


def differences(expected: Sequence[Outputs], actual: Sequence[Outputs]) -> dict[str, float]:
    """For each output, its largest difference over the cases, as a share of its scale.

    Integers are equal or 1 apart. A changed shape, type or NaN is infinitely far.
    """
    found = {}
    for name in expected[0]:
        # A case whose output is all but zero holds only rounding noise.
        floor = _FAINT * max(_scale(array) for case in expected for array in arrays_of(case[name]))
        pairs = zip(expected, actual, strict=True)
        found[name] = max(_difference(old[name], new.get(name), floor) for old, new in pairs)
    return found


def largest_difference(expected: Sequence[Outputs], actual: Sequence[Outputs]) -> float:
    return max(differences(expected, actual).values(), default=0.0)


def flat_outputs(cases: Sequence[Outputs]) -> list[str]:
    """Outputs that are constant or saturated: they take so few values that any model matches."""
    return [name for name in cases[0] if not _varies([case[name] for case in cases])]


def _difference(expected: Any, actual: Any, floor: float) -> float:
    if _structure(expected) != _structure(actual):
        return math.inf
    pairs = zip(arrays_of(expected), arrays_of(actual), strict=True)
    return max(_array_difference(old, new, floor) for old, new in pairs)


def _structure(output: Any) -> object:
    if isinstance(output, list):
        return [_structure(item) for item in output]
    return set(output) if isinstance(output, dict) else None


def _array_difference(old: NDArray[Any], new: NDArray[Any], floor: float) -> float:
    if old.shape != new.shape or old.dtype != new.dtype:
        return math.inf
    if np.array_equal(old, new):
        return 0.0
    if old.dtype.kind != "f":
        return 1.0 if old.dtype.kind in "iub" else math.inf
    finite = np.isfinite(old)
    if not np.array_equal(old[~finite], new[~finite], equal_nan=True):
        return math.inf
    old, new = old[finite].astype(np.float64), new[finite].astype(np.float64)
    scale = np.maximum(np.abs(old), max(_scale(old), floor) or 1.0)
    with np.errstate(over="ignore"):
        largest = float((np.abs(old - new) / scale).max(initial=0))
    return math.inf if math.isnan(largest) else largest


def _scale(array: NDArray[Any]) -> float:
    if array.dtype.kind != "f":
        return 0.0
    sizes = np.abs(array)
    return float(sizes.max(initial=0, where=sizes < MASKED))


def arrays_of(output: Any) -> Iterator[NDArray[Any]]:
    """At least one, for a tensor, a sequence, a map or a sequence of maps."""
    for item in output if isinstance(output, list) and output else [output]:
        yield np.asarray([item[key] for key in sorted(item)] if isinstance(item, dict) else item)


def _varies(outputs: list[Any]) -> bool:
    samples = [array.ravel() for output in outputs for array in arrays_of(output)]
    if all(np.array_equal(sample, samples[0]) for sample in samples):
        return False
    values = np.concatenate([s[:: s.size // _SAMPLE_SIZE + 1] for s in samples])
    needed = _MIN_LEVELS
    if values.dtype.kind == "f":
        needed = min(needed, max(values.size, 3))
        values = values[np.abs(values) < MASKED].astype(np.float64)
        values = np.round(values / (_scale(values) or 1.0) * _LEVELS)
    return len(set(values.tolist())) >= needed


def is_float_array(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind == "f"


def are_equal(first: Outputs, second: Outputs) -> bool:
    """Bit for bit, but NaN equals nothing."""
    pairs = (zip_longest(arrays_of(first[name]), arrays_of(second[name])) for name in first)
    return all(np.array_equal(one, other) for one, other in chain.from_iterable(pairs))
