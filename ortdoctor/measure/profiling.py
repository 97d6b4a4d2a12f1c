"""Profiles a session of its own, since profiling adds several microseconds to each node."""

import time
from statistics import median

import numpy as np
from onnx import helper, numpy_helper, parser

from ortdoctor.measure.bench import Bench
from ortdoctor.measure.hotspots import summarize
from ortdoctor.measure.modules import recorded_modules
from ortdoctor.model.convert import to_graph
from ortdoctor.model.shapes import with_shapes
from ortdoctor.runtime.profile_events import Trace, parse_trace
from ortdoctor.runtime.session import InMemory, Session, optimized_graph, skeleton_of
from ortdoctor.schema.measurement import Profile, SessionConfig

_MAX_RUNS = 20
_MAX_EVENTS = 40_000
_EVENTS_PER_S = 200_000
_MAX_TRACE_BYTES = 60_000_000
_PROFILE_S = 1.0
_NEGLIGIBLE_S = 0.25
_PEAK_SIZE = 768


def profile_cpu(bench: Bench) -> None:
    subject, evidence = "Where the time goes", bench.evidence
    cost_s = bench.cost_s("cpu", sessions=2, runs=1)
    if cost_s > _NEGLIGIBLE_S and not bench.affords(subject, cost_s, bench.budget):
        return
    bench.progress.step(subject)
    with bench.attempt(subject):
        if bench.can_save_graphs:
            executed = optimized_graph(bench.worker, skeleton_of(bench.file), "all")
            evidence.executed = to_graph(with_shapes(executed))
        with bench.open(source=skeleton_of(bench.file), profile=True) as session:
            profile = record_profile(bench, session)[0]
        if any(node.gflops for node in profile.nodes):
            profile.peak_gflops = _peak_gflops(bench)


def record_profile(bench: Bench, session: Session) -> tuple[Profile, Trace]:
    """Run a profiling session a few times, and add its profile to the evidence."""
    provider, graph = session.config.provider, bench.workload.model.graph
    finished = _run_profiled(bench, session)
    path = session.end_profiling()
    with path.open("rb") as file:
        trace = parse_trace(file.read(_MAX_TRACE_BYTES).decode(errors="replace"))
    path.unlink()
    trace.truncated |= not finished
    executed = bench.evidence.executed if provider == "cpu" else None
    profile = summarize(trace, graph, executed, recorded_modules(bench.file.proto))
    profile.provider = provider
    bench.evidence.measurements.profiles.append(profile)
    if profile.truncated:
        reason = "It has too many events, or the disk is full, so only its start is counted."
        bench.skip("The whole profile", reason, provider)
    return profile, trace


def _run_profiled(bench: Bench, session: Session) -> bool:
    """False if the one run was cut short."""
    facts, run = bench.workload.model.facts, bench.first_run_on(session.config.provider)
    events: float = facts.node_count
    if {"Loop", "Scan"} & facts.op_counts.keys():
        # A long Loop would reach ORT's cap of a million events, which take 2 GB and a minute.
        began = time.monotonic()
        limit_s = _PROFILE_S + min(2 * (run.first_run_ms or 0) / 1000, bench.budget.left / 4)
        if not session.run_at_most(bench.feeds, limit_s):
            return False
        events = (time.monotonic() - began) * _EVENTS_PER_S
    else:
        session.run(bench.feeds)
    more, seconds = min(_MAX_RUNS, int(_MAX_EVENTS / max(1, events))), bench.budget.left / 10
    if more and (run.median_ms or 0) / 1000 < seconds:
        session.time(bench.feeds, seconds=min(_PROFILE_S, seconds), at_most=more)
    return True


def _peak_gflops(bench: Bench) -> float:
    """A large MatMul with a pre-packed weight is as fast as ORT gets on this machine."""
    n = _PEAK_SIZE
    graph = parser.parse_graph(
        f"peak (float[{n},{n}] x) => (float[{n},{n}] y) {{y = MatMul(x, w)}}"
    )
    ones = np.ones((n, n), np.float32)
    graph.initializer.append(numpy_helper.from_array(ones, "w"))
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    with bench.open(SessionConfig(), InMemory(model, bench.worker.scratch)) as session:
        fastest = sorted(session.time({"x": ones}, seconds=0.15, at_least=5))[:3]
    return 2 * n**3 / median(fastest) / 1e6
