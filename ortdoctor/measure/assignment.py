"""Reads where a real provider put each node, and profiles it."""

from dataclasses import dataclass

from ortdoctor.measure.bench import Bench
from ortdoctor.measure.profiling import record_profile
from ortdoctor.model.walk import all_nodes
from ortdoctor.runtime.client import WorkerError
from ortdoctor.runtime.profile_events import Trace
from ortdoctor.runtime.session import read_saved_graph, skeleton_of
from ortdoctor.schema.measurement import SessionConfig
from ortdoctor.schema.providers import provider_label

_RECORD = {"session.record_ep_graph_assignment_info": "1"}


@dataclass(frozen=True)
class Assignment:
    cpu_nodes: list[tuple[str, str]]
    """Each one's name and operator."""
    memcpy_count: int


def observe_assignment(bench: Bench, provider: str) -> Assignment | None:
    subject = f"Real placement and profile on {provider_label(provider)}"
    cost_s = bench.cost_s(provider, sessions=1, runs=2)
    if not bench.affords(subject, cost_s, bench.budget, provider):
        return None
    with bench.attempt(subject, provider):
        config = SessionConfig(provider, entries=_RECORD)
        with bench.open(config, skeleton_of(bench.file), profile=True) as session:
            recorded = session.assignment()
            trace = record_profile(bench, session)[1]
        seen = list(dict.fromkeys((k.name, k.op_type, k.provider) for k in trace.kernels))
        cpu_nodes = [
            (name, op_type)
            for name, op_type, where in recorded or seen
            if where == "cpu" and not op_type.startswith("Memcpy")
        ]
        return Assignment(cpu_nodes, _memcpy_count(bench, provider, trace))
    return None


def _memcpy_count(bench: Bench, provider: str, trace: Trace) -> int:
    """A profile lacks the branches that were not taken, so those are read from a saved graph."""
    profiled = len({k.name for k in trace.kernels if k.op_type.startswith("Memcpy")})
    facts = bench.workload.model.facts
    if not {"If", "Loop", "Scan"} & facts.op_counts.keys() or not bench.can_save_graphs:
        return profiled
    path = bench.worker.scratch_path(".onnx")
    try:
        bench.open(SessionConfig(provider), skeleton_of(bench.file), save_to=path).close()
        nodes = all_nodes(read_saved_graph(path).graph.node)
    except WorkerError:  # A provider that compiles its nodes cannot save them.
        return profiled
    return sum(node.op_type.startswith("Memcpy") for node in nodes)
