"""How far apart two models' outputs are, and whether those outputs can show a fault at all."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ortdoctor.runtime.difference import difference

Outputs = Mapping[str, Any]

ROUNDING = 1e-4
"""Differences up to this share of an output are rounding, in any float32 model."""
MASKED = 9000.0
"""Larger values may be a mask's stand-in for infinity, and must not set an output's scale."""
_FAINT = 0.01
_LEVELS = 1000
_MIN_LEVELS = 6
_SAMPLE_SIZE = 200_000


def gaps(expected: Sequence[Outputs], actual: Sequence[Outputs]) -> dict[str, float]:
    """For each output, its largest difference over the cases, as a share of its scale.

    Integers are equal or 1 apart. A changed shape, type or NaN is infinitely far.
    """
    found = {}
    for name in expected[0]:
        # A case whose output is all but zero holds only rounding noise.
        floor = _FAINT * max(_scale(array) for case in expected for array in _arrays(case[name]))
        pairs = zip(expected, actual, strict=False)
        found[name] = max(_gap(old[name], new.get(name), floor) for old, new in pairs)
    return found


def dull_outputs(cases: Sequence[Outputs]) -> list[str]:
    """Outputs that are constant or saturated: they take so few values that any model matches."""
    return [name for name in cases[0] if not _is_telling([case[name] for case in cases])]


def _gap(expected: Any, actual: Any, floor: float) -> float:
    if (rough := difference(expected, actual)) in (0.0, math.inf):
        return rough
    largest = 0.0
    for old, new in zip(_arrays(expected), _arrays(actual), strict=True):
        if old.dtype.kind != "f":
            largest = max(largest, float(not np.array_equal(old, new)))
            continue
        finite = np.isfinite(old)
        old, new = old[finite].astype(np.float64), new[finite].astype(np.float64)
        scale = np.maximum(np.abs(old), max(_scale(old), floor) or 1.0)
        largest = max(largest, float((np.abs(old - new) / scale).max(initial=0)))
    return largest


def _scale(array: NDArray[Any]) -> float:
    if array.dtype.kind != "f":
        return 0.0
    sizes = np.abs(array)
    return float(sizes.max(initial=0, where=sizes < MASKED))


def _arrays(output: Any) -> Iterator[NDArray[Any]]:
    """At least one, for a tensor, a sequence, a map or a sequence of maps."""
    for item in output if isinstance(output, list) and output else [output]:
        yield np.asarray(list(item.values()) if isinstance(item, dict) else item)


def _is_telling(outputs: list[Any]) -> bool:
    samples = [array.ravel() for output in outputs for array in _arrays(output)]
    if all(np.array_equal(sample, samples[0]) for sample in samples):
        return False
    values = np.concatenate([s[:: s.size // _SAMPLE_SIZE + 1] for s in samples])
    needed = _MIN_LEVELS
    if values.dtype.kind == "f":
        needed = min(needed, max(values.size, 3))
        values = values[np.abs(values) < MASKED].astype(np.float64)
        values = np.round(values / (_scale(values) or 1.0) * _LEVELS)
    return len(set(values.tolist())) >= needed
