"""Chooses the inputs of a proof: the user's, then other shapes, seeds and masks."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain, islice, repeat

from ortdoctor.fixes.proof.gaps import Outputs
from ortdoctor.fixes.proof.seeding import is_random
from ortdoctor.fixes.refusal import Refusal
from ortdoctor.fixes.runner import Runner
from ortdoctor.progress import Budget
from ortdoctor.runtime.client import WorkerError
from ortdoctor.runtime.inputs.modes import other_mode
from ortdoctor.runtime.inputs.search import make_runnable
from ortdoctor.runtime.inputs.workload import Case, Workload
from ortdoctor.runtime.session import Feeds, InMemory
from ortdoctor.schema.words import listed, quoted, shape_text

_FEWEST_EXTRA, _MOST_EXTRA = 2, 7
_MOST_VARIATIONS = 5
_BUDGET_SHARE = 0.04
_SHORTEST_S = 0.5
_MAX_OUTPUT_BYTES = 100_000_000
_NO_INPUTS = "The model fails on made-up inputs, so nothing can be proven. Give `--inputs`."


@dataclass
class Cases:
    feeds: list[Feeds]
    """The workload's own scenarios come first."""
    outputs: list[Outputs]


def settle_scenarios(runner: Runner, source: InMemory, workload: Workload) -> list[str]:
    """Leave only scenarios that run, or else one of our own. Returns a warning for each other."""
    runner.progress.step("Finding inputs that work")
    given, refused = list(workload.cases), []
    with runner.open(source) as session:
        for index in reversed(range(len(given))):
            try:
                make_runnable(workload, session, runner.budget.share(0.2), index)
            except WorkerError as error:
                if error.failure.kind != "error":
                    raise
                if given[index] == Case():
                    raise Refusal(_NO_INPUTS, error.failure.message) from error
                refused.append(workload.shapes(workload.cases.pop(index)))
        if not workload.cases:
            workload.cases.append(Case())
            make_runnable(workload, session, runner.budget.share(0.2))
    texts = ([f"{quoted(n)} {shape_text(s)}" for n, s in shapes.items()] for shapes in refused)
    return [f"The original fails on {listed(text)}, so the proof is without it." for text in texts]


def choose_cases(
    runner: Runner,
    source: InMemory,
    workload: Workload,
    fits: Callable[[Feeds], bool] = lambda feeds: True,
) -> Cases:
    """As many as time allows, of those that `source` runs. The scenarios must be known to run."""
    chosen, held_bytes, refusals = Cases([], []), 0, 0
    scenarios = [workload.feeds(case) for case in workload.cases]
    with runner.open(source) as session:
        budget = Budget(max(_SHORTEST_S, runner.budget.left * _BUDGET_SHARE))
        for feeds in chain(scenarios, filter(fits, _further(workload))):
            try:
                result = session.run(feeds, with_values=True)
            except WorkerError as error:
                if error.failure.kind != "error" or not chosen.feeds:
                    raise
                refusals += 1
                continue
            chosen.feeds.append(feeds)
            chosen.outputs.append(result.values)
            held_bytes += sum(result.byte_counts.values())
            affordable = budget.left and held_bytes < _MAX_OUTPUT_BYTES
            if len(chosen.feeds) - len(scenarios) >= (_MOST_EXTRA if affordable else _FEWEST_EXTRA):
                break
    if refusals and is_random(source):  # The refused runs drew numbers too.
        chosen.outputs = list(runner.outputs(source, chosen.feeds))
    return chosen


def _further(workload: Workload) -> Iterator[Feeds]:
    """Odd seeds pad masks on the right, and even ones on the left."""
    if mode := other_mode(workload):
        yield workload.feeds(mode, seed=2)
    varied = list(islice(workload.variations(), _MOST_VARIATIONS))
    made_up = workload.resized(workload.cases[0], {})
    for seed, case in enumerate(chain(varied, repeat(made_up, _MOST_EXTRA)), start=1):
        yield workload.feeds(case, seed)
