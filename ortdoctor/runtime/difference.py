"""How far two sets of outputs are apart."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np


def difference(expected: Any, actual: Any) -> float:
    """The largest difference, as a share of the largest expected value of the same output.

    Takes arrays, or lists and dicts of them. It is infinite where shapes, types or keys differ,
    or where only one side is finite.
    """
    if isinstance(expected, Mapping):
        if not isinstance(actual, Mapping) or expected.keys() != actual.keys():
            return math.inf
        if all(isinstance(value, float) for value in expected.values()):  # One row of a ZipMap.
            return difference(
                *(np.array([side[k] for k in expected]) for side in (expected, actual))
            )
        return max((difference(expected[key], actual[key]) for key in expected), default=0.0)
    if isinstance(expected, list):
        if not isinstance(actual, list) or len(expected) != len(actual):
            return math.inf
        return max(map(difference, expected, actual), default=0.0)
    return _array_difference(np.asarray(expected), np.asarray(actual))


def _array_difference(expected: np.ndarray, actual: np.ndarray) -> float:
    if expected.shape != actual.shape or expected.dtype != actual.dtype:
        return math.inf
    if expected.dtype.kind not in "fiub":
        return 0.0 if np.array_equal(expected, actual) else math.inf
    wide = np.result_type(expected.dtype, np.float32)
    expected, actual = expected.astype(wide, copy=False), actual.astype(wide, copy=False)
    finite = np.isfinite(expected)
    if not np.array_equal(expected[~finite], actual[~finite], equal_nan=True):
        return math.inf
    expected, actual = expected[finite], actual[finite]
    with np.errstate(over="ignore"):
        gap = float(np.abs(expected - actual).max(initial=0))
    if not math.isfinite(gap):
        return math.inf
    return gap / (float(np.abs(expected).max(initial=0)) or 1.0)
