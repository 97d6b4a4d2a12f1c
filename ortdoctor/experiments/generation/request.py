"""Times one request through the files of a pipeline, each fed by the one before."""

from collections.abc import Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import fmean, median
from typing import Any, NamedTuple

from ortdoctor.experiments.generation.loop import Loop
from ortdoctor.experiments.generation.speed import SHORT_PROMPT
from ortdoctor.model.graph import Model
from ortdoctor.model.pipelines import Route, encoder_feeds
from ortdoctor.options import WorkloadOptions
from ortdoctor.ort.client import Worker
from ortdoctor.ort.session import Session
from ortdoctor.progress import Budget
from ortdoctor.workload.modes import RACED_PROMPT_TOKENS, with_tokens
from ortdoctor.workload.search import nearest_runnable
from ortdoctor.workload.workload import Case, Workload

_NEW_TOKENS = 64
_WARM_UP_STEPS = 2

Arrays = dict[str, Any]


class Request(NamedTuple):
    encoder_ms: float
    prompt_ms: float
    step_ms: float
    upstream: dict[Path, Arrays]
    """For each decoder, the inputs that the earlier parts made."""
    encoder_case: Case | None
    """The one that it accepted."""
    new_tokens: int


def time_request(
    worker: Worker,
    route: Route,
    models: Mapping[Path, Model],
    source: Workload | None,
    budget: Budget,
) -> Request:
    """`source` is the encoder's workload. Raises WorkerError."""
    encoder_ms, encoded, case = 0.0, {}, None
    if route.encoder and source:
        with Session(worker, route.encoder) as session:
            case, _ = nearest_runnable(source, source.cases[0], session, budget)
            feeds = source.feeds(case)
            tensors = {**feeds, **session.outputs(feeds)}
            encoder_ms = median(session.time(feeds, seconds=min(1, budget.left / 4)))
        wires = encoder_feeds(source.model.facts, models[route.prompt].facts)
        encoded = {name: tensors[given] for given, name in wires.items()}
    first = _workload(models[route.prompt], encoded)
    prompt = first.feeds(_prompt(first))
    with ExitStack() as stack:
        sessions = {
            path: stack.enter_context(Session(worker, path)) for path in {route.prompt, route.steps}
        }
        steps = _workload(models[route.steps], encoded)
        decoder = steps.model.facts.decoder
        assert decoder
        wiring = Loop(steps, decoder, shares_buffers=False).wiring
        made = sessions[route.prompt].outputs(prompt)
        kept = {name: made[output] for output, name in wiring["kept"].items() if output in made}
        feeds = {**steps.feeds(_prompt(steps)), **prompt}
        generate = partial(sessions[route.prompt].generate, feeds, 0, wiring)
        generate(_WARM_UP_STEPS, budget.left, sessions[route.steps])
        count = min(_NEW_TOKENS, max(2, (decoder.max_tokens or 2 * _NEW_TOKENS) // 2))
        times = generate(count - 1, budget.left, sessions[route.steps])["times_ms"]
    upstream = {route.prompt: encoded, route.steps: encoded | kept}
    return Request(encoder_ms, times[0], fmean(times[1:]), upstream, case, count)


def taken_by(model: Model, arrays: Arrays) -> Arrays:
    return {info.name: arrays[info.name] for info in model.facts.inputs if info.name in arrays}


def _workload(model: Model, arrays: Arrays) -> Workload:
    return Workload(model, WorkloadOptions(upstream=taken_by(model, arrays)))


def _prompt(workload: Workload) -> Case:
    decoder = workload.model.facts.decoder
    count = SHORT_PROMPT if decoder and decoder.follows_encoder else RACED_PROMPT_TOKENS
    return with_tokens(workload, workload.cases[0], cached=0, new=count)
