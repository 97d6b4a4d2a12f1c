"""Profiles a session of its own, since profiling adds several microseconds to each node."""

from statistics import median

import numpy as np
from onnx import helper, numpy_helper, parser

from ortdoctor.measure.bench import Bench
from ortdoctor.measure.hotspots import summarize
from ortdoctor.model.convert import to_graph
from ortdoctor.model.shapes import with_shapes
from ortdoctor.runtime.profile_events import Trace, parse_trace
from ortdoctor.runtime.session import InMemory, Session, optimized_graph, skeleton_of
from ortdoctor.schema.measurement import Profile, SessionConfig

_MAX_RUNS = 20
_MAX_EVENTS = 40_000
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
    run = bench.first_run_on(provider)
    first_ms = session.run(bench.feeds).ms
    # A Loop's events cannot be counted beforehand, but each adds some microseconds.
    has_loop = {"Loop", "Scan"} & bench.workload.model.facts.op_counts.keys()
    events = first_ms * 200 if has_loop else bench.workload.model.facts.node_count
    more = min(_MAX_RUNS, int(_MAX_EVENTS / max(1, events)))
    if more and (run.median_ms or 0) / 1000 < bench.budget.left / 10:
        session.time(bench.feeds, seconds=min(_PROFILE_S, bench.budget.left / 10), at_most=more)
    path = session.end_profiling()
    with path.open("rb") as file:
        trace = parse_trace(file.read(_MAX_TRACE_BYTES).decode(errors="replace"))
    path.unlink()
    profile = summarize(trace, graph, bench.evidence.executed if provider == "cpu" else None)
    profile.provider = provider
    bench.evidence.measurements.profiles.append(profile)
    if profile.truncated:
        reason = "The profile has too many events, so only the start of a run is counted."
        bench.skip("The whole profile", reason, provider)
    return profile, trace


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
