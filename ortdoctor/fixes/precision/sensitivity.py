"""How far the outputs move when one layer alone is quantized."""

import math
import time
from collections.abc import Sequence

import numpy as np

from ortdoctor.comparing.metrics import Outputs, is_float_array
from ortdoctor.comparing.variant import Variant
from ortdoctor.fixes.precision.encodings import SWITCHES, Plan
from ortdoctor.ort.session import Feeds
from ortdoctor.progress import Budget
from ortdoctor.schema.outputs import OutputError

_MOST_SAMPLES = 4
_WORST = 100.0
"""The noise of a change that spoils a shape or gives NaN."""


def noises(
    switchable: Variant,
    plan: Plan,
    samples: Sequence[Feeds],
    outputs: Sequence[OutputError],
    budget: Budget,
) -> dict[str, float]:
    """By layer, the squared error. If time is short, neighbours are switched together."""
    count, total, done = len(plan), np.zeros(len(plan)), 0
    with switchable.open() as session:
        for feeds in samples[:_MOST_SAMPLES]:
            off = {**feeds, SWITCHES: np.zeros(count, bool)}
            exact, began = session.outputs(off), time.monotonic()
            _noise(exact, session.outputs(off), outputs)
            affordable = budget.left / (time.monotonic() - began)
            if done and affordable < count:
                break
            for group in np.array_split(np.arange(count), max(2, min(count, int(affordable)))):
                on = np.isin(np.arange(count), group)
                noise = _noise(exact, session.outputs({**feeds, SWITCHES: on}), outputs)
                total[on] += noise / max(1, len(group))
            done += 1
    return dict(zip(plan, (total / done).tolist(), strict=True))


def _noise(exact: Outputs, actual: Outputs, outputs: Sequence[OutputError]) -> float:
    """Of the worst output or part. A full comparison would cost more than the run."""
    worst = 0.0
    for output in outputs:
        old, new = exact[output.name], actual[output.name]
        if not isinstance(old, np.ndarray):
            continue
        if old.shape != new.shape:
            return _WORST
        if not is_float_array(old):
            worst = max(worst, float(np.mean(old != new)) ** 2 if old.size else 0)
            continue
        cuts = [
            (slice(None),) * part.axis + (part.indices or slice(part.start, part.stop),)
            for part in output.parts
        ]
        for before, after in [(old[cut], new[cut]) for cut in cuts] or [(old, new)]:
            with np.errstate(all="ignore"):
                share = np.linalg.norm((after - before).ravel()) / np.linalg.norm(before.ravel())
            if not np.array_equal(before, after, equal_nan=True):
                worst = max(worst, float(share) ** 2 if math.isfinite(share) else _WORST)
    return min(worst, _WORST)
