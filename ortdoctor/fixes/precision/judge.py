"""Measures a model's error on samples that had no part in making it."""

import math
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean, stdev
from typing import NamedTuple

import numpy as np

from ortdoctor.comparing.agreement import Tally, worst_error
from ortdoctor.comparing.metrics import Outputs, arrays_of
from ortdoctor.comparing.variant import Variant
from ortdoctor.edit.refusal import Refusal
from ortdoctor.fixes.request import Lowering
from ortdoctor.options import FEWEST_SAMPLES
from ortdoctor.ort.session import Feeds
from ortdoctor.progress import Budget
from ortdoctor.schema.measurement import UNBOUNDED
from ortdoctor.schema.outputs import OutputError
from ortdoctor.schema.precision import Setting
from ortdoctor.workload.samples import Sample
from ortdoctor.workload.workload import Workload

ENOUGH_SAMPLES = 16
_MOST_CALIBRATING = 16
_MOST_HELD_BYTES = 500_000_000
_STANDARD_ERRORS = 2
_OTHER_DATA = 1.15
"""One folder of samples is more alike than all that a model will meet."""


class Measured(NamedTuple):
    setting: Setting
    outputs: list[OutputError]


def split(workload: Workload) -> tuple[Iterator[Feeds], Iterator[Feeds]]:
    """Those that calibrate, and those held back: from the far end, as neighbours are alike."""
    samples = workload.samples
    count = min(_MOST_CALIBRATING, len(samples) // 2)
    seen: set[int] = set()

    def distinct(part: Sequence[Sample]) -> Iterator[Feeds]:
        for case in map(workload.read, part):
            if (key := digest(case.arrays)) not in seen:
                seen.add(key)
                yield workload.feeds(case)

    return distinct(samples[:count]), distinct(samples[count:][::-1])


def digest(arrays: Mapping[str, np.ndarray]) -> int:
    plain = (array.astype(str) if array.dtype == object else array for array in arrays.values())
    return hash(frozenset(zip(arrays, (array.tobytes() for array in plain), strict=True)))


def within(samples: Iterator[Feeds], budget: Budget) -> Iterator[Feeds]:
    """As many as there is time for."""
    for count, feeds in enumerate(samples, 1):
        yield feeds
        if count >= FEWEST_SAMPLES // 2 and not budget.left:
            return


class Judge:
    """It holds the samples, and what the original gives for them. Raises WorkerError."""

    def __init__(self, original: Variant, samples: Iterator[Feeds], limit: Lowering) -> None:
        self.limit, self.cases, held = limit, list[tuple[Feeds, Outputs]](), 0
        with original.open() as session:
            for feeds in samples:
                self.cases.append((feeds, outputs := session.outputs(feeds)))
                values = (*feeds.values(), *outputs.values())
                held += sum(array.nbytes for value in values for array in arrays_of(value))
                if held > _MOST_HELD_BYTES and len(self.cases) >= FEWEST_SAMPLES // 2:
                    break
        if not self.cases:
            raise Refusal("The samples that are held back repeat those that calibrate.")

    def measure(self, title: str, variant: Variant) -> Measured:
        tally, each = Tally(), list[float]()
        with variant.open() as session:
            for feeds, expected in self.cases:
                each.append(tally.add(expected, session.outputs(feeds)))
        errors = tally.errors
        error = worst_error(errors).of_worst_part
        bound = min(UNBOUNDED, error * _margin(each))
        shares = (one.top1_agreement for one in errors)
        agreement = min((share for share in shares if share is not None), default=None)
        agrees = agreement is None or agreement >= (self.limit.min_agreement or 0)
        fits = agrees and bound <= self.limit.max_error
        return Measured(Setting(title, error, bound, agreement, within_budget=fits), errors)


def _margin(errors: Sequence[float]) -> float:
    """By how much the error over all such data may exceed that over these samples."""
    squares = [min(error, 10) ** 2 for error in errors]
    if len(squares) < 2 or not any(squares):
        return _OTHER_DATA
    spread = stdev(squares) / fmean(squares) / math.sqrt(len(squares) - 1)
    return _OTHER_DATA * math.sqrt(1 + _STANDARD_ERRORS * spread)
