"""Profiles the prompt and a step apart, and finds the work that generation wastes."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

import msgspec

from ortdoctor.experiments.bench import Bench
from ortdoctor.experiments.experiment import Experiment, cost_s
from ortdoctor.experiments.generation.loop import Loop
from ortdoctor.experiments.profiles.hotspots import run_details, summarize
from ortdoctor.experiments.profiling import read_trace
from ortdoctor.experiments.rates import measure_reading
from ortdoctor.model.decoders import logits_nodes
from ortdoctor.model.graph import Graph, Node
from ortdoctor.ort.profile_events import Trace
from ortdoctor.progress import Budget
from ortdoctor.schema.generation import Generation
from ortdoctor.schema.measurement import Run
from ortdoctor.schema.model import Decoder

_STEPS = 3
_STEPS_S = 2.0
_MOVING = {
    *("Concat", "Expand", "Tile", "Transpose", "Reshape", "Unsqueeze", "Squeeze", "Identity"),
    *("Slice", "Split", "Gather", "Cast"),
}
_LOOKUPS = ("Gather", "GatherBlockQuantized", "Slice", "GroupQueryAttention", "RotaryEmbedding")
"""They read a few rows of their tables."""


def profile_phases(bench: Bench, cpu: Run, timed: Generation) -> Experiment[Generation]:
    """Its record is `timed`, with what the profiles show."""
    prompts_s = 2 * (timed.first_token_ms or 0) / 1000
    return Experiment(
        "Where the prompt's time and a step's time go",
        partial(_profile, bench, timed),
        cost_s=cost_s(cpu, sessions=1, runs=6 * _STEPS) + prompts_s,
    )


def _profile(bench: Bench, timed: Generation, _: Budget) -> Generation:
    model, decoder = bench.workload.model, bench.facts.decoder
    assert decoder
    loop = Loop(bench.workload, decoder, timed.shares_buffers)
    prompt = loop.prompt(timed.prompt_tokens) if timed.first_token_ms else None
    contexts = sorted({timed.prompt_tokens, timed.points[-1].tokens}) if timed.tokens_per_s else []
    calls = [(prompt, 0), (prompt, 0)] if prompt else []
    calls += [(loop.step(context), _STEPS) for context in contexts]
    with bench.named_variant().open(profile=True) as session:
        made = [loop.run(session, case, steps, _STEPS_S) for case, steps in calls]
        trace = read_trace(session)
    counts = [len(one["times_ms"]) for one in made]
    traces = _parts(trace, [sum(counts[:2]), *counts[2:]] if prompt else counts)
    found = msgspec.structs.replace(timed)
    if prompt and (whole := traces.pop(0)):
        found.prompt_profile = summarize(whole, model.graph, None, model.modules)
        rows = made[0]["shapes"][decoder.logits][1:-1]
        share = _share(whole, model.graph, logits_nodes(model.graph, decoder.logits))
        found.unread_logits_share = share * (1 - 1 / rows[0]) if rows else 0.0
    steps = {context: one for context, one in zip(contexts, traces, strict=True) if one}
    if not decoder.can_share_buffers:  # Such a model copies inside its attention.
        copiers = _cache_copiers(model.graph, decoder)
        shares = {context: _share(one, model.graph, copiers) for context, one in steps.items()}
        found.points = [
            msgspec.structs.replace(point, copy_share=shares.get(point.tokens))
            for point in timed.points
        ]
    if step := steps.get(timed.prompt_tokens):
        found.step_profile = summarize(step, model.graph, None, model.modules)
        cache = timed.prompt_tokens * timed.cache_bytes_per_token + timed.encoder_cache_bytes
        found.step_bytes = _weights_read(model.graph, decoder) + timed.batch * cache
        found.read_gigabytes_per_s = measure_reading(bench) if timed.provider == "cpu" else None
    return found


def _parts(trace: Trace, counts: list[int]) -> list[Trace | None]:
    """The trace in pieces of so many runs. None for one that was cut off."""
    starts = [sum(counts[:index]) for index in range(len(counts))]
    return [
        replace(trace, runs=trace.runs[start : start + count], truncated=False)
        if start + count <= len(trace.runs)
        else None
        for start, count in zip(starts, counts, strict=True)
    ]


def _share(trace: Trace, graph: Graph, nodes: Iterable[Node]) -> float:
    times = run_details(trace, graph).node_ms
    return sum(times.get(node.name, 0.0) for node in nodes) / (sum(times.values()) or 1)


def _cache_copiers(graph: Graph, decoder: Decoder) -> list[Node]:
    copies, found = {cache.input for cache in decoder.caches if cache.input}, []
    for _, node in graph.walk():
        if node.op_type in _MOVING and node.input(0) in copies:
            copies.update(node.outputs)
            found.append(node)
    return found


def _weights_read(graph: Graph, decoder: Decoder) -> int:
    """By one step, so without the branch that a merged decoder takes for the prompt."""
    graphs = [graph]
    for node in graph.nodes:
        for_steps = node.op_type == "If" and node.input(0) == decoder.switch
        bodies = [node.subgraphs["then_branch"]] if for_steps else node.subgraphs.values()
        graphs += [inner for body in bodies for inner in body.graphs()]
    weights = {
        name: value.byte_count or 0
        for scope in graphs
        for node in scope.nodes
        for name in node.inputs
        if node.op_type not in _LOOKUPS and (value := scope.constant(name))
    }
    return sum(weights.values())
