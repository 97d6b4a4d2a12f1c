"""Reaches the branches of an If that none of the proof's cases takes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from onnx import NodeProto, numpy_helper

from ortdoctor.comparing.changes import changes
from ortdoctor.comparing.reference import Reference
from ortdoctor.model.skeleton import Skeleton
from ortdoctor.model.walk import copy_of

_FORCED = "proof:forced"


class Fork(NamedTuple):
    """An If of the main graph, by what stays the same when its branches are rewritten."""

    condition: str
    outputs: tuple[str, ...]


def changed_forks(original: Skeleton, candidate: Skeleton) -> list[Fork]:
    if not (forks := _forks(original.proto.graph.node)):
        return []
    return [fork for fork in _forks(changes(original, candidate).nodes) if fork in forks]


def untaken_sides(original: Reference) -> dict[Fork, bool]:
    """For each If that goes the same way on every case, the condition that never occurs."""
    forks = _forks(original.variant.model.proto.graph.node)
    results = original.variant.inner_tensors((fork.condition for fork in forks), original.cases)
    seen = {fork: {bool(found[fork.condition].any()) for found in results} for fork in forks}
    return {fork: not sides.pop() for fork, sides in seen.items() if len(sides) == 1}


def forced(source: Skeleton, fork: Fork, side: bool) -> Skeleton:
    proto = copy_of(source.proto)
    proto.ir_version = max(proto.ir_version, 4)  # Before it, an initializer must be an input.
    proto.graph.initializer.append(numpy_helper.from_array(np.array(side), _FORCED))
    for node in proto.graph.node:
        if fork in _forks([node]):
            node.input[0] = _FORCED
    return Skeleton(proto, source.data_folder)


def _forks(nodes: Sequence[NodeProto]) -> list[Fork]:
    return [Fork(node.input[0], tuple(node.output)) for node in nodes if node.op_type == "If"]
