"""Where ORT inserts its Memcpy nodes."""

from typing import Literal, NamedTuple

from ortdoctor.model.graph import Graph, Node
from ortdoctor.placement.partition import Partition, at_positions


class Crossing(NamedTuple):
    scope: Graph
    tensor: str
    direction: Literal["to-host", "to-device"]
    node: Node
    """The one that makes or reads the tensor on the host."""


def crossings(partition: Partition) -> list[Crossing]:
    return [found for scope in partition.typed.scopes for found in _in_scope(partition, scope)]


def _in_scope(partition: Partition, scope: Graph) -> list[Crossing]:
    """One for each tensor that both sides touch. A use inside a nested body does not count."""
    host_makers: dict[str, Node] = {}
    host_readers: dict[str, Node] = {}
    made_on_gpu: set[str] = set()
    read_on_gpu: set[str] = set()
    for node in reversed(scope.nodes):  # So that the first reader is the one kept.
        kernel = partition.on_gpu.get(node)
        if kernel is None:
            host_readers.update(dict.fromkeys(node.inputs, node))
            host_makers.update(dict.fromkeys(node.outputs, node))
            continue
        inputs = node.inputs
        if kernel.host_inputs:
            for name in at_positions(inputs, kernel.host_inputs):
                host_readers.setdefault(name, node)
            inputs = tuple(name for at, name in enumerate(inputs) if at not in kernel.host_inputs)
        if kernel.host_outputs:
            host_makers.update(dict.fromkeys(at_positions(node.outputs, kernel.host_outputs), node))
        read_on_gpu.update(inputs)
        made_on_gpu.update(node.outputs)

    found = []
    for name, node in (host_readers | host_makers).items():
        if not name:
            continue
        if name in made_on_gpu and name not in host_makers:
            found.append(Crossing(scope, name, "to-host", node))
        elif name in read_on_gpu and name not in scope.constants:  # Its own are stored twice.
            found.append(Crossing(scope, name, "to-device", node))
    return found
