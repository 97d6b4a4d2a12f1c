"""Sorts a graph's nodes, and finds the wiring faults that no runtime accepts."""

import heapq
from collections import Counter
from graphlib import CycleError, TopologicalSorter

from onnx import GraphProto, NodeProto

from ortdoctor.model.graph import Defect
from ortdoctor.model.walk import subgraphs
from ortdoctor.words import counted, listed_names


def sort_and_check(graph: GraphProto) -> list[Defect]:
    """Put the nodes in topological order, as ORT does for itself."""
    defects: list[Defect] = []
    if undefined := _sort(graph, defects):
        message = f"The graph uses {listed_names(undefined)}, which nothing defines."
        defects.append(Defect("graph", message))
    if not graph.output:
        defects.append(Defect("graph", "The graph has no outputs."))
    return defects


def _sort(graph: GraphProto, defects: list[Defect]) -> list[str]:
    """Returns the tensors that the graph uses without defining them."""
    given = {info.name for info in graph.input} | {tensor.name for tensor in graph.initializer}
    given |= {tensor.values.name for tensor in graph.sparse_initializer}
    nodes = list(graph.node)
    reads = [_reads(node, defects) for node in nodes]
    defined = [(name, index) for index, node in enumerate(nodes) for name in node.output if name]
    producers = dict(defined)
    if len(producers) < len(defined) or not given.isdisjoint(producers):
        counts = Counter([*given, *(name for name, _ in defined)])
        repeated = listed_names(name for name, count in counts.items() if count > 1)
        defects.append(Defect("graph", f"The graph defines {repeated} more than once."))
    else:
        before = [[producers[name] for name in names if name in producers] for names in reads]
        if any(max(earlier, default=-1) >= index for index, earlier in enumerate(before)):
            defects += _reorder(graph, nodes, before)
    used = [*(name for names in reads for name in names), *(info.name for info in graph.output)]
    return [name for name in dict.fromkeys(used) if name not in given and name not in producers]


def _reads(node: NodeProto, defects: list[Defect]) -> list[str]:
    names = [name for name in node.input if name]
    for body in subgraphs(node):
        names += _sort(body, defects)
    return names


def _reorder(graph: GraphProto, nodes: list[NodeProto], before: list[list[int]]) -> list[Defect]:
    try:
        order = _closest_order(TopologicalSorter(dict(enumerate(before))))
    except CycleError as error:
        cycle = [nodes[index].name for index in error.args[1][1:]]
        message = f"The graph has a cycle of {counted(len(cycle), 'node')}: {listed_names(cycle)}."
        return [Defect("graph", message, cycle)]
    ordered = GraphProto(node=[nodes[index] for index in order])
    del graph.node[:]
    graph.node.extend(ordered.node)
    return []


def _closest_order(sorter: TopologicalSorter[int]) -> list[int]:
    """As near to the file's as can be, since it decides which of two equal nodes ORT keeps."""
    sorter.prepare()
    order, ready = [], sorted(sorter.get_ready())
    while ready:
        order.append(heapq.heappop(ready))
        sorter.done(order[-1])
        for index in sorter.get_ready():
            heapq.heappush(ready, index)
    return order
