"""Lays out the map of a graph: execution order runs across, and each lane is one kind of work."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from ortdoctor.schema.placement import Island, Placement, Reason

_MOST_COLUMNS = 120
_MOST_PINS = 5
_LOWEST_BAR = 0.2
_ARITHMETIC: Reason = "shape-arithmetic"


class Bar(NamedTuple):
    """`x` and `width` are shares of the lane's width, and `height` of its height."""

    x: float
    width: float
    height: float
    tip: str


class Lane(NamedTuple):
    kind: str
    total: int
    bars: list[Bar]


@dataclass(frozen=True)
class GraphMap:
    lanes: list[Lane]
    nodes_per_column: int
    islands: list[Island]
    """Those that cost anything, the costliest first. They are numbered from 1."""
    pins: list[tuple[int, float]]
    """The number and the x of the first islands."""


def graph_map(placement: Placement) -> GraphMap:
    """Nodes are binned into columns, so the map is as clear at 100,000 nodes as at 100."""
    count = placement.node_count
    islands = [i for i in placement.islands if i.copy_count or i.reason != _ARITHMETIC]
    if count <= 0:
        return GraphMap([], 0, islands, [])
    columns = _Columns(count, math.ceil(count / _MOST_COLUMNS))
    fallback = columns.fill(_positions(placement, arithmetic=False))
    arithmetic = columns.fill(_positions(placement, arithmetic=True))
    copies = columns.fill(c.position for c in placement.copies if c.position is not None)
    on_device = [
        max(0, len(columns.span(index)) - fallback[index] - arithmetic[index])
        for index in range(len(copies))
    ]
    reasons = placement.reason_counts
    lanes = [
        columns.lane("device", count - reasons.total(), on_device, columns.step),
        columns.lane("copies", placement.memcpy_count, copies, max(copies)),
        columns.lane("fallback", reasons.total() - reasons[_ARITHMETIC], fallback, columns.step),
        columns.lane("arithmetic", reasons[_ARITHMETIC], arithmetic, columns.step),
    ]
    shown = [lane for lane in lanes if lane.bars or lane.kind == "device"]
    return GraphMap(shown, columns.step, islands, _pins(islands, count))


def _positions(placement: Placement, *, arithmetic: bool) -> Iterable[int]:
    for node in placement.cpu_nodes:
        if node.position is not None and (node.reason == _ARITHMETIC) == arithmetic:
            yield node.position


def _pins(islands: list[Island], count: int) -> list[tuple[int, float]]:
    pins: list[tuple[int, float]] = []
    for number, island in enumerate(islands[:_MOST_PINS], 1):
        x = (island.start + 0.5) / count
        if island.reason != _ARITHMETIC and all(abs(x - other) > 0.03 for _, other in pins):
            pins.append((number, x))
    return pins


class _Columns(NamedTuple):
    nodes: int
    step: int

    def span(self, index: int) -> range:
        return range(index * self.step, min((index + 1) * self.step, self.nodes))

    def fill(self, positions: Iterable[int]) -> list[int]:
        counts = [0] * math.ceil(self.nodes / self.step)
        for position in positions:
            counts[min(max(position, 0), self.nodes - 1) // self.step] += 1
        return counts

    def lane(self, kind: str, total: int, counts: list[int], full: int) -> Lane:
        bars = []
        for index, count in enumerate(counts):
            if count:
                span = self.span(index)
                where = f"nodes {span[0] + 1:,} to {span[-1] + 1:,}"
                height = min(1.0, max(_LOWEST_BAR, count / full))
                x, width = span[0] / self.nodes, len(span) / self.nodes
                bars.append(Bar(x, width, height, f"{count:,} among {where}"))
        return Lane(kind, total, bars)
