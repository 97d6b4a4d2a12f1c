"""From a trace to where the time goes: by operator, by node and by module."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from statistics import median
from typing import NamedTuple, TypeVar

from ortdoctor.experiments.profiles.floors import Rates, floor_ms
from ortdoctor.experiments.profiles.flops import flop_count
from ortdoctor.experiments.profiles.origins import Origins
from ortdoctor.model.graph import Graph
from ortdoctor.model.modules import Levels, module_names
from ortdoctor.ort.profile_events import NodeRun, Trace
from ortdoctor.schema.measurement import ModuleCost, NodeCost, OperatorCost, Profile

_MAX_NODES = 25
_MAX_MODULES = 15
_MIN_SHARE_IN_MODULES = 0.5

Key = TypeVar("Key")


@dataclass(frozen=True)
class RunDetails:
    """What a profile says of every node and tensor, where `Profile` keeps only the costliest."""

    node_ms: dict[str, float] = field(default_factory=dict)
    op_types: dict[str, str] = field(default_factory=dict)
    shapes: dict[str, tuple[int, ...]] = field(default_factory=dict)


class _Executed(NamedTuple):
    """One executed node, per run."""

    source: str
    kernel: NodeRun
    ms: float
    calls: int
    floor_ms: float | None = None


def summarize(
    trace: Trace,
    source: Graph | None = None,
    executed: Graph | None = None,
    modules: Mapping[str, Levels] | None = None,
    rates: Rates | None = None,
) -> Profile:
    """Per run, without the first if there are more. The graphs map nodes back through fusions."""
    runs = trace.runs[1:] or trace.runs
    origins = Origins(source, executed)
    by_run = _split(trace.kernels, runs)
    nodes = _per_run(by_run, origins)
    if rates and source:
        nodes = _with_floors(nodes, source, executed, rates)
    floors = _floors_by_operator(nodes)
    total = sum(node.ms for node in nodes)
    providers = _grouped(nodes, lambda node: node.kernel.provider, total)
    return Profile(
        provider=next((name for name in providers if name != "cpu"), "cpu"),
        run_count=len(runs),
        run_ms=median(duration for _, duration in runs) / 1000 if runs else total,
        kernel_ms=_median_ms(by_run, copies=False),
        copy_ms=_median_ms(by_run, copies=True),
        operators=[
            OperatorCost(*cost, *key, floors[key[0]])
            for key, cost in _grouped(
                nodes, lambda n: (n.kernel.op_type, n.kernel.provider), total
            ).items()
        ],
        nodes=_costliest(nodes, total, source),
        modules=_modules(nodes, total, modules or {}),
        load_ms=None if trace.load_us is None else trace.load_us / 1000,
        first_run_ms=trace.runs[0][1] / 1000 if trace.runs else None,
        peak_gflops=rates.gflops if rates else None,
        peak_gigabytes_per_s=rates.gigabytes_per_s if rates else None,
        truncated=trace.truncated,
    )


def run_details(trace: Trace, source: Graph | None, executed: Graph | None = None) -> RunDetails:
    by_run = _split(trace.kernels, trace.runs[1:] or trace.runs)
    in_graph = {node.name: node for _, node in executed.walk()} if executed else {}
    found = RunDetails()
    for name, kernel, ms, *_ in _per_run(by_run, Origins(source, executed)):
        found.op_types.setdefault(name, kernel.op_type)
        found.node_ms[name] = found.node_ms.get(name, 0.0) + ms
        node = in_graph.get(kernel.name)
        for names, shapes in (
            (node.inputs if node else (), kernel.input_shapes),
            (node.outputs if node else (), kernel.output_shapes),
        ):
            # ORT leaves out what is no tensor, or is packed, and the rest then cannot be paired.
            if len(tensors := list(filter(None, names))) == len(shapes):
                found.shapes.update(zip(tensors, map(tuple, shapes), strict=True))
    return found


def _split(kernels: list[NodeRun], runs: list[tuple[float, float]]) -> list[list[NodeRun]]:
    """Each run's kernels. A trace that ends within its first run counts as one run."""
    starts = [kernel.start for kernel in kernels]
    spans = [(bisect_left(starts, at), bisect_left(starts, at + took + 1)) for at, took in runs]
    return [kernels[first:end] for first, end in spans if end > first] or [kernels]


def _per_run(runs: list[list[NodeRun]], origins: Origins) -> list[_Executed]:
    """Each node's median over the runs, which one interrupted run cannot move."""
    times: dict[tuple[str, str], list[float]] = defaultdict(lambda: [0.0] * len(runs))
    seen: dict[tuple[str, str], list[NodeRun]] = defaultdict(list)
    for index, run in enumerate(runs):
        for kernel in run:
            times[kernel.name, kernel.op_type][index] += kernel.own
            seen[kernel.name, kernel.op_type].append(kernel)
    return [
        _Executed(
            origins.source_name(*key),
            kernels[-1],
            median(times[key]) / 1000,
            max(1, round(len(kernels) / len(runs))),
        )
        for key, kernels in seen.items()
    ]


def _with_floors(
    nodes: list[_Executed], source: Graph, executed: Graph | None, rates: Rates
) -> list[_Executed]:
    by_name = {node.name: (graph, node) for graph, node in (executed or source).walk()}
    found = []
    for node in nodes:
        place = by_name.get(node.kernel.name if executed else node.source)
        floor = floor_ms(node.kernel, *place, rates) if place else None
        found.append(node._replace(floor_ms=floor and floor * node.calls))
    return found


def _floors_by_operator(nodes: list[_Executed]) -> dict[str, float | None]:
    floors: dict[str, float | None] = {}
    for node in nodes:
        before = floors.get(node.kernel.op_type, 0.0)
        floors[node.kernel.op_type] = (
            None if before is None else node.floor_ms and before + node.floor_ms
        )
    return floors


def _median_ms(runs: list[list[NodeRun]], *, copies: bool) -> float:
    totals = (sum(k.own for k in run if k.op_type.startswith("Memcpy") == copies) for run in runs)
    return median(totals) / 1000


def _grouped(
    nodes: Iterable[_Executed], key: Callable[[_Executed], Key], total: float
) -> dict[Key, tuple[float, float, int]]:
    """Each group's time, share and calls, the costliest first."""
    groups: dict[Key, list[_Executed]] = defaultdict(list)
    for node in nodes:
        groups[key(node)].append(node)
    times = {name: sum(node.ms for node in group) for name, group in groups.items()}
    return {
        name: (times[name], times[name] / (total or 1), sum(node.calls for node in groups[name]))
        for name in sorted(times, key=times.__getitem__, reverse=True)
    }


def _costliest(nodes: list[_Executed], total: float, source: Graph | None) -> list[NodeCost]:
    in_file = {node.name: (graph, node) for graph, node in source.walk()} if source else {}
    costs = []
    for name, kernel, ms, calls, floor in sorted(nodes, key=lambda node: -node.ms)[:_MAX_NODES]:
        # Other providers only queue their work, so their times say nothing of its speed.
        timed = name in in_file and ms and kernel.provider == "cpu"
        flops = flop_count(kernel, *in_file[name]) if timed else None
        gflops = flops * calls / ms / 1e6 if flops else None
        share = ms / (total or 1)
        costs.append(
            NodeCost(ms, share, calls, name, kernel.op_type, kernel.provider, gflops, floor)
        )
    return costs


def _modules(
    nodes: list[_Executed], total: float, recorded: Mapping[str, Levels]
) -> list[ModuleCost]:
    times = {name: cost[0] for name, cost in _grouped(nodes, lambda n: n.source, total).items()}
    names = module_names(times, recorded)
    groups = _grouped(nodes, lambda node: names[node.source], total)
    modules = [ModuleCost(*cost, name) for name, cost in groups.items() if name]
    informative = len(modules) > 1 and sum(m.share for m in modules) >= _MIN_SHARE_IN_MODULES
    return modules[:_MAX_MODULES] if informative else []
