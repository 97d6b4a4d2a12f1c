"""Reads where a real provider put each node, and profiles it."""

from dataclasses import dataclass

from ortdoctor.experiments.bench import Bench
from ortdoctor.experiments.experiment import Experiment, cost_s
from ortdoctor.experiments.profiling import record_profile
from ortdoctor.model.operator_kinds import CONTROL_FLOW
from ortdoctor.model.walk import all_nodes
from ortdoctor.ort.process import WorkerError
from ortdoctor.ort.profile_events import Trace
from ortdoctor.ort.saved_graphs import read_saved_graph
from ortdoctor.ort.session import RECORD_ASSIGNMENT
from ortdoctor.progress import Budget
from ortdoctor.providers.registry import get_provider, provider_label
from ortdoctor.schema.measurement import Profile, Run, SessionConfig


@dataclass(frozen=True)
class Assignment:
    cpu_nodes: list[tuple[str, str]]
    """Each one's name and operator."""
    memcpy_count: int
    profile: Profile
    partition_count: int | None = None


def observe_assignment(bench: Bench, device: Run) -> Experiment[Assignment]:
    def run(budget: Budget) -> Assignment:
        variant = bench.named_variant(SessionConfig(device.provider, entries=RECORD_ASSIGNMENT))
        with variant.open(profile=True) as session:
            recorded = session.assignment()
            profile, trace = record_profile(bench, session, device, budget)
        seen = list(dict.fromkeys((k.name, k.op_type, k.provider) for k in trace.kernels))
        cpu_nodes = [
            (name, op_type)
            for name, op_type, where in recorded or seen
            if where == "cpu" and not op_type.startswith("Memcpy")
        ]
        copies, partitions = _memcpy_count(bench, device.provider, trace), None
        if get_provider(device.provider).compiles_subgraphs:  # Each partition is one kernel.
            partitions = sum(where == device.provider for _, _, where in seen)
        return Assignment(cpu_nodes, copies, profile, partitions)

    subject = f"Real placement and profile on {provider_label(device.provider)}"
    cost = cost_s(device, sessions=1, runs=2)
    return Experiment(subject, run, provider=device.provider, cost_s=cost)


def _memcpy_count(bench: Bench, provider: str, trace: Trace) -> int:
    """A profile lacks the branches that were not taken, so those are read from a saved graph."""
    profiled = len({k.name for k in trace.kernels if k.op_type.startswith("Memcpy")})
    if CONTROL_FLOW.isdisjoint(bench.facts.op_counts) or not bench.can_save_graphs:
        return profiled
    path = bench.worker.scratch_path(".onnx")
    try:
        bench.named_variant(SessionConfig(provider)).open(save_to=path).close()
        nodes = all_nodes(read_saved_graph(path).graph.node)
    except WorkerError:  # A provider that compiles its nodes cannot save them.
        return profiled
    return sum(node.op_type.startswith("Memcpy") for node in nodes)
