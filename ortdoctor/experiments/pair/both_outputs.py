"""Runs both variants on every sample, one sample at a time."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from itertools import islice

import numpy as np

from ortdoctor.comparing.agreement import Tally
from ortdoctor.comparing.metrics import Outputs, are_equal, arrays_of, is_float_array
from ortdoctor.errors import OrtDoctorError
from ortdoctor.experiments.pair.pair import Contender, Pair
from ortdoctor.model.randomness import is_random
from ortdoctor.ort.process import OrtError, WorkerError
from ortdoctor.ort.session import Feeds, Session
from ortdoctor.progress import Budget
from ortdoctor.providers.registry import provider_label
from ortdoctor.schema.measurement import Failure
from ortdoctor.workload.search import nearest_runnable
from ortdoctor.workload.workload import Case, Workload

# Odd seeds pad on the right. On the left, exporters differ with good right in the padded rows.
_SEEDS = (0, 1, 3, 5)
_MOST_SIZES = 6


@dataclass
class Sample:
    """One sample, and A's outputs on it."""

    feeds: Feeds
    outputs: Outputs
    error: float = 0.0


@dataclass
class Both:
    tally: Tally = field(default_factory=Tally)
    cases: list[Case] = field(default_factory=list)
    """The scenarios, as A accepted them."""
    first: Sample | None = None
    worst: Sample | None = None
    failures: dict[str, Failure] = field(default_factory=dict)
    """By side."""
    failed_sample: str = ""
    inputs_vary: bool = False
    outputs_vary: bool = False
    has_numbers: bool = False
    """A's outputs are not all NaN."""


def run_both(pair: Pair, budget: Budget) -> Both:
    found, side, label = Both(), "A", ""
    try:
        with ExitStack() as stack:
            a = stack.enter_context(_opened(pair.a))
            workload = pair.a.bench.workload
            found.cases = [
                nearest_runnable(workload, pair.fitted(case), a, budget)[0]
                for case in workload.cases
            ]
            side = "B"
            b = stack.enter_context(_opened(pair.b))
            if is_random(pair.a.variant.model):  # The search has used up some of its numbers.
                a = stack.enter_context(_opened(pair.a))
            for label, feeds, is_optional in _samples(workload, found.cases):
                side = "A"
                try:
                    expected = a.outputs(feeds)
                except WorkerError as error:
                    if not is_optional:
                        raise
                    if isinstance(error, OrtError) and not is_random(pair.a.variant.model):
                        continue
                    break  # The session is lost, or out of step with B's random numbers.
                side = "B"
                actual = pair.as_outputs_of_a(b.outputs(pair.feeds_of_b(feeds)))
                _note(found, label, Sample(feeds, expected), actual)
                if not budget.left:
                    break
    except WorkerError as error:
        found.failures[side], found.failed_sample = error.failure, label
    return found


def _opened(contender: Contender) -> Session:
    session = contender.variant.open()
    if contender.provider not in session.providers:
        raise OrtDoctorError(
            f"{provider_label(contender.provider)} does not start in this runtime. "
            "`ortdoctor env` says why."
        )
    return session


def _samples(workload: Workload, cases: list[Case]) -> Iterator[tuple[str, Feeds, bool]]:
    """Each one's name and inputs, and whether they are a variation that the model may refuse."""
    for sample in workload.samples:
        case = replace(workload.read(sample), tuned=cases[0].tuned, id_limit=cases[0].id_limit)
        yield case.label, workload.feeds(case), False
    made_up = [case for case in cases if not case.arrays]
    for seed in _SEEDS:
        yield from (("", workload.feeds(case, seed), seed != 0) for case in made_up)
    for feeds in map(workload.feeds, made_up[:1]):  # A switch chooses the branch of an If.
        for name, value in feeds.items():
            if isinstance(value, np.ndarray) and value.dtype == bool and value.size == 1:
                yield f"{name}={not value.item()}", {**feeds, name: np.array(~value)}, True
    for case in made_up[:1]:  # A fault can hide at one size, above all at a batch of 1.
        usual = workload.sizes(case)
        for varied in islice(workload.variations(case), _MOST_SIZES):
            changed = {k: n for k, n in workload.sizes(varied).items() if n != usual[k]}
            if changed.keys().isdisjoint(case.pinned) and not case.shapes:
                label = ", ".join(f"{name}={size}" for name, size in changed.items())
                yield label, workload.feeds(varied), True


def _note(found: Both, label: str, trial: Sample, actual: Outputs) -> None:
    trial.error = found.tally.add(trial.outputs, actual, label)
    found.first = found.first or trial
    if found.worst is None or trial.error > found.worst.error:
        found.worst = trial
    arrays = [array for value in trial.outputs.values() for array in arrays_of(value)]
    has_numbers = any(not is_float_array(a) or np.isfinite(a).any() for a in arrays)
    found.has_numbers |= has_numbers
    first = found.first
    if all(np.shape(value) == np.shape(trial.feeds[name]) for name, value in first.feeds.items()):
        found.inputs_vary |= not are_equal(first.feeds, trial.feeds)
        found.outputs_vary |= not are_equal(first.outputs, trial.outputs)
