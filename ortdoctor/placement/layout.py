"""What ORT does to shape arithmetic once a provider runs its convolutions with the channels last.

A Shape node then gives the sizes in that order, so ORT adds a Gather on the CPU to put them back.
If the nodes after it take all the sizes apart, they become one Split.
"""

from collections.abc import Iterator
from typing import NamedTuple

from ortdoctor.model.graph import Graph, Node
from ortdoctor.placement.partition import Partition

# ORT moves its Transpose nodes down through these.
_ELEMENTWISE = {"Add", "Sub", "Mul", "Div", "Relu", "LeakyRelu", "Sigmoid", "Tanh", "Clip"}
_ELEMENTWISE |= {"HardSigmoid", "Cast", "Erf"}
_OPSET_OF_THE_FUSION = 13


class Reordering(NamedTuple):
    added: list[tuple[str, Node]]
    """Each new CPU node's operator, and the node that it serves."""
    merged: list[Node]


def reordering(partition: Partition) -> Reordering:
    found = Reordering([], [])
    for scope in partition.typed.scopes if partition.layout_ops else ():
        for shape, rank in _reordered_shapes(scope, partition):
            found.added.append(("Gather", shape))
            readers = scope.readers(shape, "Gather", "Slice")
            if partition.on_gpu.keys().isdisjoint(readers) and _take_all(scope, readers, rank):
                scalars = (n for n in readers if scope.value(n.inputs[1]).shape == ())
                found.added.extend([("Split", shape), *(("Squeeze", node) for node in scalars)])
                found.merged.extend(readers)
    return found


def _reordered_shapes(scope: Graph, partition: Partition) -> Iterator[tuple[Node, int]]:
    """Each with the rank of its input, or 0 if that is unknown."""
    ranks: dict[str, int] = {}
    for node in filter(partition.on_gpu.__contains__, scope.nodes):
        if node.op_type in partition.layout_ops:
            ranks[node.outputs[0]] = max(len(scope.value(n).shape or ()) for n in node.inputs[:2])
        elif moved := [ranks[name] for name in node.inputs if name in ranks]:
            if node.op_type in _ELEMENTWISE:
                ranks[node.outputs[0]] = moved[0]
            elif node.op_type == "Shape":
                is_part = node.attributes.get("start") or "end" in node.attributes
                yield node, 0 if is_part else moved[0]


def _take_all(scope: Graph, readers: list[Node], rank: int) -> bool:
    """Each size once."""
    if len(readers) < 2 or not rank or scope.opsets.get("", 0) < _OPSET_OF_THE_FUSION:
        return False
    taken: list[int] = []
    for node in readers:
        values = [scope.value(name).data or () for name in node.inputs[1:]]
        if any(len(data) != 1 for data in values):
            return False
        match node.op_type, [int(data[0]) for data in values]:
            case "Gather", [index]:
                taken.append(index % rank)
            case "Slice", [start, end, _] | [start, end, _, 1]:
                taken += range(rank)[start:end]
            case _:
                return False
    return sorted(taken) == list(range(rank))
