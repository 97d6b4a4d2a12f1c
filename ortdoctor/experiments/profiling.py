"""Profiles a session of its own, since profiling adds several microseconds to each node."""

import time
from typing import NamedTuple

from ortdoctor.experiments.bench import Bench
from ortdoctor.experiments.experiment import Experiment, cost_s
from ortdoctor.experiments.profiles.floors import Rates
from ortdoctor.experiments.profiles.hotspots import RunDetails, run_details, summarize
from ortdoctor.experiments.rates import measure_rates
from ortdoctor.model.convert import to_graph
from ortdoctor.model.graph import Graph
from ortdoctor.model.shapes import with_shapes
from ortdoctor.ort.profile_events import Trace, parse_trace
from ortdoctor.ort.saved_graphs import optimized_graph
from ortdoctor.ort.session import Session
from ortdoctor.progress import Budget
from ortdoctor.schema.measurement import Profile, Run

_MAX_RUNS = 20
_MAX_EVENTS = 40_000
_EVENTS_PER_S = 200_000
_MAX_TRACE_BYTES = 60_000_000
_PROFILE_S = 1.0
_NEGLIGIBLE_S = 0.25
_SHORTEST_RATED_MS = 0.1
"""A shorter run is mostly overhead."""


class CpuProfile(NamedTuple):
    profile: Profile
    executed: Graph | None
    """The graph after all fusions, if it could be saved."""
    details: RunDetails


def profile_cpu(bench: Bench, cpu: Run) -> Experiment[CpuProfile]:
    def run(budget: Budget) -> CpuProfile:
        executed = None
        if bench.can_save_graphs:
            executed = to_graph(
                with_shapes(optimized_graph(bench.worker, bench.file.skeleton, "all"))
            )
        rates = measure_rates(bench) if (cpu.median_ms or 0) >= _SHORTEST_RATED_MS else None
        with bench.named_variant().open(profile=True) as session:
            profile, trace = record_profile(bench, session, cpu, budget, executed, rates)
        return CpuProfile(
            profile, executed, run_details(trace, bench.workload.model.graph, executed)
        )

    cost = cost_s(cpu, sessions=2, runs=1)
    return Experiment("Where the time goes", run, cost_s=cost if cost > _NEGLIGIBLE_S else None)


def record_profile(
    bench: Bench,
    session: Session,
    like: Run,
    budget: Budget,
    executed: Graph | None = None,
    rates: Rates | None = None,
) -> tuple[Profile, Trace]:
    """Run a profiling session a few times. `like` is the same provider's timed run."""
    finished = _run_profiled(bench, session, like, budget)
    trace = read_trace(session)
    trace.truncated |= not finished
    model = bench.workload.model
    profile = summarize(trace, model.graph, executed, model.modules, rates)
    profile.provider = like.provider
    return profile, trace


def read_trace(session: Session) -> Trace:
    path = session.end_profiling()
    with path.open("rb") as file:
        trace = parse_trace(file.read(_MAX_TRACE_BYTES).decode(errors="replace"))
    path.unlink()
    return trace


def _run_profiled(bench: Bench, session: Session, run: Run, budget: Budget) -> bool:
    """False if the one run was cut short."""
    facts = bench.facts
    events: float = facts.node_count
    if {"Loop", "Scan"} & facts.op_counts.keys():
        # A long Loop would reach ORT's cap of a million events, which take 2 GB and a minute.
        began = time.monotonic()
        limit_s = _PROFILE_S + min(2 * (run.first_run_ms or 0) / 1000, budget.left / 4)
        if not session.run_at_most(bench.feeds, limit_s):
            return False
        events = (time.monotonic() - began) * _EVENTS_PER_S
    else:
        session.run(bench.feeds)
    more, seconds = min(_MAX_RUNS, int(_MAX_EVENTS / max(1, events))), budget.left / 10
    if more and (run.median_ms or 0) / 1000 < seconds:
        session.time(bench.feeds, seconds=min(_PROFILE_S, seconds), at_most=more)
    return True
