"""The axis on which races are drawn with their intervals."""

import math
from collections.abc import Callable, Iterable

from ortdoctor.schema.measurement import Speedup

_NARROWEST = 1.25
_WIDEST = 1000.0


def interval_scale(speedups: Iterable[Speedup | None]) -> Callable[[float], float]:
    """Maps a ratio to 0..1 with 1x in the middle, so twice and half as fast are equally far."""

    def distance(ratio: float) -> float:
        return math.log(min(max(ratio, 1 / _WIDEST), _WIDEST))

    ends = [end for speedup in speedups if speedup for end in (speedup.low, speedup.high)]
    reach = max(abs(distance(end)) for end in (_NARROWEST, *ends))
    return lambda ratio: 0.5 + 0.46 * distance(ratio) / reach
