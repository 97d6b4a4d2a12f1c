"""Asks a provider that partitions and compiles with no device, if the user has installed it."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from onnx import parser

from ortdoctor.model.dimensions import has_growing_cache, with_input_shapes
from ortdoctor.model.graph import Graph, Model
from ortdoctor.model.modules import module_spans
from ortdoctor.model.names import name_nodes
from ortdoctor.model.skeleton import Skeleton
from ortdoctor.model.walk import copy_of
from ortdoctor.options import CHECK_BUDGET_S, Options
from ortdoctor.ort.client import Worker
from ortdoctor.ort.inspection import PROBE
from ortdoctor.ort.process import WorkerError
from ortdoctor.ort.session import RECORD_ASSIGNMENT, Session
from ortdoctor.ort.worker.runtime import plugin_device_type
from ortdoctor.placement.subgraphs import Split
from ortdoctor.providers.provider import Declined, FailedLoad, Provider
from ortdoctor.providers.registry import get_provider
from ortdoctor.schema.base import Shapes
from ortdoctor.schema.measurement import Failure, SessionConfig
from ortdoctor.schema.placement import CpuNode, Cure, Placement, Splitter


def can_ask(worker: Worker | None, provider: Provider) -> bool:
    return provider.is_asked and worker is not None and provider.ort_name in worker.info.providers


def assumed_options(worker: Worker, provider: Provider) -> dict[str, str]:
    given = worker.runtime.deployment.provider_options.get(provider.id, {})
    device = worker.remote(plugin_device_type, "naming the device")(provider.ort_name)
    return provider.options_for_asking(given, device)


def asked_placement(
    worker: Worker,
    source: Skeleton,
    provider: Provider,
    options: Mapping[str, str],
    timeout_s: float,
    graph: Graph | None = None,
) -> Placement | None:
    """Raises WorkerError if it does not load the model. None if it does not start at all.

    `graph` gives the nodes their positions.
    """
    named = Skeleton(copy_of(source.proto), source.data_folder)
    name_nodes(named.proto.graph)
    config = SessionConfig(provider.id, dict(options), entries=RECORD_ASSIGNMENT)
    if not worker.process.alive:
        worker.restart()
    log_start = worker.process.log.stat().st_size
    with Session(worker, named, config, timeout_s=timeout_s, verbose=True) as session:
        if provider.id not in session.providers or (assigned := session.assignment()) is None:
            return None
        partition_count = session.partition_count()
    log = worker.process.log.read_bytes()[log_start:].replace(b"\0", b"")
    reasons = provider.logged_refusals(log.decode(errors="replace"))
    positions = {node.name: at for at, node in enumerate(graph.nodes)} if graph else {}
    cpu_nodes = []
    for name, op_type, where in assigned:
        if where == "cpu":
            silent = Declined("unknown", f"{provider.label} gives no reason for {op_type}.")
            cpu_nodes.append(
                CpuNode(name, op_type, *reasons.get(name, silent), positions.get(name))
            )
    return Placement(
        worker.info.ort_version,
        "measured",
        exact=True,
        memcpy_count=0,
        cpu_nodes=cpu_nodes,
        node_count=max(len(positions), len(cpu_nodes)) if graph else len(assigned),
        partition_count=partition_count,
        caveat=provider.caveat(options, ()),
    )


def asked_placements(worker: Worker, source: Skeleton, options: Options) -> dict[str, Placement]:
    """Of the named providers that can be asked, and that load the model."""
    found = {}
    for provider in (p for p in map(get_provider, options.providers) if can_ask(worker, p)):
        with suppress(WorkerError):
            assumed = assumed_options(worker, provider)
            if placement := asked_placement(worker, source, provider, assumed, CHECK_BUDGET_S):
                found[provider.id] = placement
    return found


@dataclass(frozen=True)
class Asking:
    worker: Worker
    source: Skeleton
    model: Model
    options: Options
    input_shapes: Shapes

    def answer(self, provider: Provider, graph: Graph | None) -> Placement | FailedLoad | str:
        """The text says why there is none. Fixed shapes are checked by asking again."""
        options = assumed_options(self.worker, provider)
        try:
            found = asked_placement(
                self.worker, self.source, provider, options, self._limit_s, graph
            )
        except WorkerError as error:
            if error.failure.kind in ("timeout", "memory"):
                return f"Compiling ran out of {self._lack(error.failure)}"
            if not self._starts(provider, options):
                return _does_not_start(provider)
            return FailedLoad(
                error.failure, provider.caveat(options, ()), self._fixed(provider, options)
            )
        if found is None or not (found.partition_count or self._starts(provider, options)):
            return _does_not_start(provider)
        if found.cpu_nodes and graph:
            found.modules = module_spans([node.name for node in graph.nodes], self.model.modules)
            found.splitters = _splitters(provider, found, graph)
            fixed = self._fixed(provider, options)
            if fixed and fixed.partition_count and len(fixed.cpu_nodes) < len(found.cpu_nodes):
                left = {node.name for node in fixed.cpu_nodes}
                cured = [node.name for node in found.cpu_nodes if node.name not in left]
                found.cures = [Cure("fixed-shape", "", len(left), 0, cured, fixed.partition_count)]
        return found

    @property
    def _limit_s(self) -> float:
        return max(CHECK_BUDGET_S, self.options.budget_s)

    def _lack(self, failure: Failure) -> str:
        more = f"time after {self._limit_s:.0f} s. A larger `--budget` allows more."
        return more if failure.kind == "timeout" else "memory."

    def _starts(self, provider: Provider, options: Mapping[str, str]) -> bool:
        """So that wrong options or missing libraries are not blamed on the model."""
        probe = Skeleton(parser.parse_model(PROBE), self.worker.scratch)
        with suppress(WorkerError):
            found = asked_placement(self.worker, probe, provider, options, self._limit_s)
            return bool(found and found.partition_count)  # Without its backend, it takes nothing.
        return False

    def _fixed(self, provider: Provider, options: Mapping[str, str]) -> Placement | None:
        if self.model.facts.free_dimensions and not has_growing_cache(self.model.facts):
            proto = with_input_shapes(self.source.proto, self.input_shapes)
            fixed = Skeleton(proto, self.source.data_folder)
            with suppress(WorkerError):
                return asked_placement(self.worker, fixed, provider, options, self._limit_s)
        return None


def _does_not_start(provider: Provider) -> str:
    return f"{provider.label} is installed, and does not start here. Check its options."


def _splitters(provider: Provider, found: Placement, graph: Graph) -> list[Splitter]:
    """None unless ORT's partitioner gives the provider's own count for these nodes."""
    reasons = {node.name: Declined(node.reason, node.detail) for node in found.cpu_nodes}
    split = Split(provider, graph, {n: reasons[n.name] for n in graph.nodes if n.name in reasons})
    return split.splitters() if len(split.partitions) == found.partition_count else []
