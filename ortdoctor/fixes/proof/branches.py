"""Reaches the branches of an If that none of the proof's cases takes."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from onnx import NodeProto, numpy_helper

from ortdoctor.comparing.changes import changes
from ortdoctor.comparing.reference import Reference
from ortdoctor.model.skeleton import Skeleton
from ortdoctor.model.walk import copy_of

_FORCED = {True: "proof:true", False: "proof:false"}
_SIDES = {"then_branch": True, "else_branch": False}


class Turn(NamedTuple):
    """One side of an If, by what stays the same when its branches are rewritten."""

    outputs: tuple[str, ...]
    side: bool


Route = tuple[Turn, ...]
"""The turns that lead to a branch, from the outermost If inwards."""


def changed_routes(original: Skeleton, candidate: Skeleton) -> list[Route]:
    """The shortest first."""
    if not (known := {route for route, _ in _routes(original.proto.graph.node)}):
        return []
    changed = dict.fromkeys(route for route, _ in _routes(changes(original, candidate).nodes))
    return sorted((route for route in changed if route in known), key=len)


def taken_routes(original: Reference) -> set[Route]:
    """Of the main graph's Ifs, as an inner one's condition cannot be read."""
    forks = [node for node in original.variant.model.proto.graph.node if node.op_type == "If"]
    if not forks:
        return set()
    results = original.variant.inner_tensors((node.input[0] for node in forks), original.cases)
    return {
        (Turn(tuple(node.output), bool(found[node.input[0]].any())),)
        for node in forks
        for found in results
    }


def forced(source: Skeleton, route: Route) -> Skeleton:
    proto = copy_of(source.proto)
    proto.ir_version = max(proto.ir_version, 4)  # Before it, an initializer must be an input.
    for side, name in _FORCED.items():
        proto.graph.initializer.append(numpy_helper.from_array(np.array(side), name))
    for found, node in list(_routes(proto.graph.node)):
        if found == route[: len(found)]:
            node.input[0] = _FORCED[found[-1].side]
    return Skeleton(proto, source.data_folder)


def _routes(nodes: Sequence[NodeProto], start: Route = ()) -> Iterator[tuple[Route, NodeProto]]:
    """Each with its last If."""
    for node in nodes:
        for body in (attribute for attribute in node.attribute if attribute.HasField("g")):
            route = start
            if node.op_type == "If" and body.name in _SIDES:
                route = (*start, Turn(tuple(node.output), _SIDES[body.name]))
                yield route, node
            yield from _routes(body.g.node, route)
