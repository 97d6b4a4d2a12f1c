"""The rows of the page's table of nodes."""

from typing import NamedTuple

from ortdoctor.report.render.graph_map import reason_of
from ortdoctor.schema.placement import CpuNode, NodeRow, Placement
from ortdoctor.schema.report import Report


class Row(NamedTuple):
    node: NodeRow
    module: str
    devices: list[str]
    """For each placement: where the node runs, and why if that is the CPU."""


def node_rows(report: Report, most: int) -> list[Row]:
    """The slowest first."""
    placements = [(one, {n.name: n for n in one.cpu_nodes}) for one in report.placement.values()]
    nodes = report.node_table or _cpu_nodes(report)
    return [
        Row(
            node,
            node.module or node.name.rpartition("/")[0].strip("/"),
            [_device(node, on_cpu.get(node.name), placement) for placement, on_cpu in placements],
        )
        for node in sorted(nodes[:most], key=lambda node: -(node.ms or 0))
    ]


def _cpu_nodes(report: Report) -> list[NodeRow]:
    """An earlier release stored no table."""
    found = {n.name: n.op_type for one in report.placement.values() for n in one.cpu_nodes}
    return [NodeRow(name, op_type) for name, op_type in found.items()]


def _device(node: NodeRow, on_cpu: CpuNode | None, placement: Placement) -> str:
    if on_cpu:
        return f"CPU: {reason_of(on_cpu)}"
    if node.removed or node.name in placement.merged:
        return "Optimized away"
    recorded_in_part = placement.basis == "measured" and not placement.exact
    if placement.unlisted or recorded_in_part:
        return "Unknown"
    if placement.partition_count is None:
        return "GPU"
    return "CPU: Inside an If or a Loop" if node.nested else "In a partition"
