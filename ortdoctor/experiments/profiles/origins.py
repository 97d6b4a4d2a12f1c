"""Traces the nodes that ORT executed back to the nodes of the user's file."""

import re

from ortdoctor.model.graph import Graph, Node

# What ORT's fusions and layout changes append to the name of a node or of its output.
_ADDED = re.compile(r"(_token_\d+|_nchwc|_(bn|mul)|_quant|/\w*Fusion\w*/?|/)$")
_LONGEST_FUSION = 6


class Origins:
    def __init__(self, source: Graph | None, executed: Graph | None) -> None:
        nodes = [node for _, node in source.walk()] if source else []
        self._producers = {name: node for node in nodes for name in node.outputs}
        self._by_name = self._producers | {node.name: node for node in nodes}
        self._executed = {node.name: node for _, node in executed.walk()} if executed else {}

    def source_name(self, executed_name: str, op_type: str) -> str:
        """The executed name itself for a node that ORT inserted."""
        node = self._without_suffixes(executed_name)
        fused = self._executed.get(executed_name)
        if node is None and fused and not op_type.startswith(("Reorder", "Memcpy")):
            node = next(filter(None, map(self._by_name.get, fused.outputs)), None)
        return self._doing_the_work(node, op_type).name if node else executed_name

    def _doing_the_work(self, last: Node, op_type: str) -> Node:
        """A fused Conv is named after the last node that it absorbed, such as its Relu."""
        nodes = [last]
        for _ in range(_LONGEST_FUSION):
            if found := next((node for node in nodes if op_type.endswith(node.op_type)), None):
                return found
            nodes = [
                self._producers[n]
                for node in nodes
                for n in node.inputs[:2]
                if n in self._producers
            ]
        return last

    def _without_suffixes(self, name: str) -> Node | None:
        while name not in self._by_name and (shorter := _ADDED.sub("", name)) != name:
            name = shorter
        return self._by_name.get(name)
