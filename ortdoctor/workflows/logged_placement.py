"""Turns what logs and profiles record of placement into the report's placement."""

from msgspec.structs import replace

from ortdoctor.checks.evidence import Evidence
from ortdoctor.model.graph import Graph
from ortdoctor.ort.logs.record import SessionRecord
from ortdoctor.placement.measured import measured_placement
from ortdoctor.placement.reasons import SHAPE_ARITHMETIC
from ortdoctor.providers.registry import get_provider, provider_label
from ortdoctor.schema.placement import CpuNode, Placement
from ortdoctor.words import counted
from ortdoctor.workflows.scheduler import Scheduler

_HOW_TO_RECORD = "Record a log at severity 0, or a profile."
_CUT_OFF = "The file is cut off, or lines are missing from it, so there may be more."


def logged_placements(
    evidence: Evidence, records: list[SessionRecord], version: str | None, scheduler: Scheduler
) -> dict[str, Placement]:
    """Each provider gets its worst session, among the model's own if there is a model."""
    if not any(record.node_counts or record.device for record in records):
        scheduler.skip("Where the nodes ran", _HOW_TO_RECORD)
    placements = {}
    for provider in dict.fromkeys(record.device for record in records if record.device):
        sessions = [record for record in records if record.device == provider]
        own = [record for record in sessions if _is_of_model(record, evidence)]
        worst = max(own or sessions, key=_badness)
        placements[provider] = _placement(provider, worst, version, evidence, bool(own))
        for reason in _gaps(worst, sessions, evidence, bool(own)):
            subject = f"Placement on {provider_label(provider)}"
            scheduler.skip(subject, reason, provider)
    return placements


def _badness(record: SessionRecord) -> tuple[int, int, bool]:
    """Of two records of one session, the log comes first, since it gives reasons."""
    return record.memcpy_count or 0, len(record.cpu_nodes), record.source == "log"


def _is_of_model(record: SessionRecord, evidence: Evidence) -> bool:
    if evidence.model is None:
        return False
    graphs = filter(None, (evidence.model.graph, evidence.optimized))
    nodes = [node for graph in graphs for _, node in graph.walk()]
    names = {node.name for node in nodes}
    unnamed = {node.op_type for node in nodes if node.name.startswith(f"{node.op_type}#")}
    known = sum(node.name in names or node.op_type in unnamed for node in record.cpu_nodes)
    return known >= len(record.cpu_nodes) / 2


def _placement(
    provider: str, record: SessionRecord, version: str | None, evidence: Evidence, joined: bool
) -> Placement:
    graph: Graph | None = None
    if joined and evidence.model:
        graph = evidence.optimized or evidence.model.graph
    placement = measured_placement(
        provider,
        version,
        [(node.name, node.op_type) for node in record.cpu_nodes],
        record.memcpy_count or 0,
        copies=record.copies,
        node_count=sum(record.node_counts.values()),
        partition_count=_partition_count(provider, record),
        graph=graph if record.node_counts else None,
        predicted=evidence.placement.get(provider) if joined else None,
    )
    for node, recorded in zip(placement.cpu_nodes, record.cpu_nodes, strict=True):
        if node.reason == "unknown":
            node.reason, node.detail = recorded.reason, _detail(recorded, provider)
    if graph and evidence.model and evidence.model.facts.free_dimensions:
        _forget_sizes(placement)
    if not record.node_counts:
        placement.exact, placement.note = False, "The log counts the copies, and lists no nodes."
    elif record.cut_off:
        placement.exact, placement.note = False, _CUT_OFF
    return placement


def _partition_count(provider: str, record: SessionRecord) -> int | None:
    """ORT lists each partition as one node."""
    return record.node_counts.get(provider) if get_provider(provider).compiles_subgraphs else None


def _forget_sizes(placement: Placement) -> None:
    """They were worked out for input shapes that we chose, not those that were recorded."""
    placement.copies = [replace(copy, byte_count=None) for copy in placement.copies]
    placement.islands = [replace(island, crossing_bytes=None) for island in placement.islands]


def _detail(node: CpuNode, provider: str) -> str:
    if node.reason == "no-kernel":
        return f"{provider_label(provider)} has no {node.op_type} kernel for this opset or type."
    return SHAPE_ARITHMETIC if node.reason == "shape-arithmetic" else ""


def _gaps(
    shown: SessionRecord, sessions: list[SessionRecord], evidence: Evidence, joined: bool
) -> list[str]:
    gaps = []
    if not shown.node_counts:
        gaps.append(f"The log does not say which nodes ran on the CPU. {_HOW_TO_RECORD}")
    if shown.cut_off:
        gaps.append(_CUT_OFF)
    if evidence.model and not joined:
        gaps.append("The recorded nodes are not this model's, so they were not joined to it.")
    if others := sum(_badness(record)[:2] != _badness(shown)[:2] for record in sessions):
        gaps.append(f"Only the worst session is judged; {counted(others, 'other')} differed.")
    return gaps
