"""Inputs that look for trouble: empty, single and odd sizes, and values of other scales."""

import math
from collections.abc import Mapping

import numpy as np

from ortdoctor.ort.session import Feeds
from tools.fuzz.building import GraphBuilder

_SIZES = (0, 1, 1, 2, 3, 3, 5, 7, 27, 45)
_SCALES = ((1, 0), (1, 0), (1, 0), (50, 128), (1e-3, 0), (30, 0))
_MOST_ELEMENTS = 1_000_000


def hostile_feeds(g: GraphBuilder, *, usual: bool, fixed: Mapping[str, int]) -> Feeds | None:
    """With `usual`, sizes that most patterns accept. None if they would be too large."""
    choose, sizes = g.random.choice, dict(fixed)
    for one in g.inputs.values():
        for label in (size for size in one.shape if isinstance(size, str) and size not in sizes):
            if wanted := g.usual_sizes.get(label):
                sizes[label] = (
                    wanted if usual or g.chance(0.6) else choose([1, wanted // 2, wanted + 3])
                )
            else:
                sizes[label] = choose((2, 3, 9) if usual else _SIZES)
    feeds, (scale, offset) = {}, _SCALES[0] if usual else choose(_SCALES)
    for name, one in g.inputs.items():
        shape = [sizes[size] if isinstance(size, str) else size for size in one.shape]
        free = [
            at for at, size in enumerate(one.shape) if isinstance(size, str) and size not in fixed
        ]
        if free and not usual and g.chance(0.15):  # It shares a name with others, and broadcasts.
            shape[choose(free)] = 1
        if math.prod(shape) > _MOST_ELEMENTS:
            return None
        if not (one.has_default and usual):
            feeds[name] = _values(g.noise(*shape), one.dtype, scale, offset)
    return feeds


def _values(noise: np.ndarray, dtype: np.dtype, scale: float, offset: float) -> np.ndarray:
    if dtype.kind == "b":
        return np.asarray(noise > 0)
    if dtype.kind in "iu":
        return np.asarray(noise * 4 + 3).astype(np.int64).astype(dtype)
    return np.asarray(noise * scale + offset, dtype)
