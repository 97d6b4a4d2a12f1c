"""Finds inputs that the model accepts, going by ORT's errors."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace

from ortdoctor.ort.messages import index_limit, size_mismatches
from ortdoctor.ort.process import OrtError, WorkerError
from ortdoctor.ort.session import Result, Session
from ortdoctor.progress import Budget
from ortdoctor.words import listed, quoted
from ortdoctor.workload.workload import Case, Workload

FIRST_RUN = "the first run"

_MAX_ATTEMPTS = 60
_MAX_GROWTH = 64
# No size below these is tried: a 1x1 input that merely runs is not a measurement.
_IMAGE_SIZES = (
    *((side, side) for side in (224, 256, 640, 512, 384, 320, 299, 112)),
    *((height, 320) for height in (32, 48, 64)),
    *((side, side) for side in (64, 32, 28)),
)
_HEAD_SIZES = (128, 96, 256, 80, 32, 48, 16)
_LENGTHS = (64, 256, 512, 1024, 16_000, 32, 16, 8)
_SHORT_PAST = 15


def nearest_runnable(
    workload: Workload, first: Case, session: Session, budget: Budget
) -> tuple[Case, Result]:
    """`first` itself if it runs, or else the nearest case that does; and that run.

    Raises the first attempt's WorkerError if none does.
    """
    pending, tried = [first, *_common_sizes(workload, first)], []
    errors: list[WorkerError] = []
    while pending and len(errors) < _MAX_ATTEMPTS and (budget.left or not errors):
        case = pending.pop(0)
        if (attempt := (workload.shapes(case), case.id_limit)) in tried:
            continue
        tried.append(attempt)
        try:
            result = session.run(workload.feeds(case), stage=FIRST_RUN)
        except OrtError as error:
            errors.append(error)
            hinted = list(_hinted(workload, case, error.failure.message))
            pending = hinted + pending if case is first else pending + hinted
            continue
        return _explained(workload, first, case) if errors else case, result
    raise errors[0]


def _explained(workload: Workload, first: Case, case: Case) -> Case:
    before, after = workload.sizes(first), workload.sizes(case)
    refused = [f"{quoted(label)} = {n}" for label, n in before.items() if n != after[label]]
    note = f"The model refused the first guess: {listed(refused) or 'its integer values'}."
    return replace(case, notes=(*case.notes, note))


def _tuned(case: Case, sizes: Mapping[str, int]) -> Case:
    return replace(case, tuned={**case.tuned, **sizes})


def _labels(workload: Workload, *roles: str) -> list[str]:
    return [d.label for d in workload.model.facts.free_dimensions if d.role in roles]


def _common_sizes(workload: Workload, case: Case) -> Iterator[Case]:
    heights, widths = _labels(workload, "height"), _labels(workload, "width")
    for height, width in _IMAGE_SIZES:
        yield _tuned(case, dict.fromkeys(heights, height) | dict.fromkeys(widths, width))
    for length in _LENGTHS:
        yield _tuned(case, dict.fromkeys(_labels(workload, "length", "other"), length))
    for size in _HEAD_SIZES if workload.model.facts.decoder else (1,):
        yield _tuned(case, dict.fromkeys(_labels(workload, "channels"), size))
    yield _tuned(case, dict.fromkeys(_labels(workload, "past"), _SHORT_PAST))
    yield _tuned(case, dict.fromkeys(_labels(workload, "batch"), 2))
    if any(usage.kind == "ids" for usage in workload.usages.values()):
        yield replace(case, id_limit=2)


def _hinted(workload: Workload, case: Case, message: str) -> Iterator[Case]:
    sizes = workload.sizes(case)
    if limit := index_limit(message):
        yield replace(case, id_limit=limit)
        yield _tuned(case, {k: min(sizes[k], limit) for k in _labels(workload, "length")})
        yield _tuned(case, {k: min(sizes[k], limit // 2) for k in _labels(workload, "past")})
    mismatches = list(size_mismatches(message))
    dimensions = workload.model.facts.free_dimensions
    # Changing the batch seldom mends anything but a batch that is baked in, so it comes last.
    ordered = sorted(dimensions, key=lambda dimension: dimension.role == "batch")
    sides = _labels(workload, "height", "width")
    for got, wanted in mismatches:
        # ORT names only the first axis that is wrong, and a square map is wrong in both.
        yield _tuned(case, {label: wanted for label in sides if sizes[label] == got})
        for dimension in ordered:
            if sizes[dimension.label] == got:
                yield _tuned(case, dict.fromkeys(workload.peers(dimension, sizes), wanted))
    for got, wanted in mismatches:
        for factor in (math.sqrt(wanted / got), wanted / got):
            yield from _scaled(case, sizes, sides, factor)
        for dimension in ordered:
            yield from _scaled(case, sizes, workload.peers(dimension, sizes), wanted / got)


def _scaled(
    case: Case, sizes: Mapping[str, int], labels: list[str], factor: float
) -> Iterator[Case]:
    scaled = {label: sizes[label] * factor for label in labels}
    if factor <= _MAX_GROWTH and all(n > 1 and abs(n - round(n)) < 1e-6 for n in scaled.values()):
        yield _tuned(case, {label: round(size) for label, size in scaled.items()})
