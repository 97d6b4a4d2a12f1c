"""What a change of input shape cost in someone else's profile."""

from bisect import bisect_left
from collections import defaultdict
from statistics import median

from ortdoctor.ort.profile_events import Trace

_LEADING_NODES = 20


def shape_change_cost(trace: Trace) -> tuple[float, float] | None:
    """Milliseconds for a run after another shape, and for one after the same shape.

    Both are for one shape: that with the middle ratio among those which were run both ways.
    """
    starts = [kernel.start for kernel in trace.kernels]
    times: dict[tuple[str, bool], list[float]] = defaultdict(list)
    previous = None
    for start, duration in trace.runs:
        first, end = bisect_left(starts, start), bisect_left(starts, start + duration + 1)
        leading = trace.kernels[first : min(end, first + _LEADING_NODES)]
        shapes = repr([kernel.input_shapes for kernel in leading])
        if previous is not None:  # The first run has costs of its own.
            times[shapes, shapes != previous].append(max(duration, 1) / 1000)
        previous = shapes
    pairs = [
        (median(times[shapes, True]), median(times[shapes, False]))
        for shapes, changed in times
        if changed and (shapes, False) in times
    ]
    return sorted(pairs, key=lambda pair: pair[0] / pair[1])[len(pairs) // 2] if pairs else None
