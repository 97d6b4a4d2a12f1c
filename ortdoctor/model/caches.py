"""Finds a key-value cache by its wiring: an input that comes out again, a few tokens longer."""

import re
from typing import NamedTuple

from onnx import ModelProto, NodeProto, TensorProto, ValueInfoProto

from ortdoctor.model.walk import all_nodes, subgraphs

_INTEGERS = (TensorProto.INT32, TensorProto.INT64)
_PASSING = ("Identity", "Cast")
POSITIONS = "position|(^|_)pos(_|$)"
"""In the name of an input that says where each new token stands."""

# The positions of each cache among the operator's inputs and among its outputs.
_ATTENTION = {
    ("com.microsoft", "GroupQueryAttention"): ((3, 1), (4, 2)),
    ("com.microsoft", "SparseAttention"): ((3, 1), (4, 2)),
    ("com.microsoft", "MultiHeadAttention"): ((6, 1), (7, 2)),
    ("com.microsoft", "Attention"): ((4, 1),),
    ("com.microsoft", "QAttention"): ((8, 1),),
    ("", "Attention"): ((4, 1), (5, 2)),
}


class Growth(NamedTuple):
    output: str
    axis: int
    node: NodeProto
    """The one that appends to it."""


def token_input(inputs: list[ValueInfoProto]) -> ValueInfoProto | None:
    """The input that takes the new tokens, as ids or as embeddings."""
    others = f"mask|len|type|encoder|{POSITIONS}"
    found = [
        info
        for info in inputs
        if "embeds" in info.name
        or (info.type.tensor_type.elem_type in _INTEGERS and _rank(info) == 2)
        if not re.search(others, info.name, re.I)
    ]
    return next((info for info in found if "decoder" in info.name), next(iter(found), None))


def growing_inputs(model: ModelProto, inputs: list[ValueInfoProto]) -> dict[str, Growth]:
    """Only for a model that takes tokens, as a streaming one can grow its state in the same way."""
    candidates = {info.name: info for info in inputs if _rank(info) >= 3}
    if not candidates or not token_input(inputs):
        return {}
    nodes = list(all_nodes(model.graph.node))
    sources = {n.output[0]: n.input[0] for n in nodes if n.op_type in _PASSING and n.input}
    ends = _outputs_by_tensor(model, nodes, sources)
    found = {}
    for node in nodes:
        for taken, given, axis in _appends(node):
            info = candidates.get(sources.get(taken, taken))
            if info and given in ends and _is_free(info, axis):
                found[info.name] = Growth(ends[given], axis % _rank(info), node)
    return found


def _rank(info: ValueInfoProto) -> int:
    return len(info.type.tensor_type.shape.dim)


def _is_free(info: ValueInfoProto, axis: int) -> bool:
    dims = info.type.tensor_type.shape.dim
    return -len(dims) <= axis < len(dims) and dims[axis].dim_value <= 0


def _appends(node: NodeProto) -> list[tuple[str, str, int]]:
    if node.op_type == "Concat" and len(node.input) == 2 and node.output:
        axis = next((one.i for one in node.attribute if one.name == "axis"), 0)
        return [(node.input[0], node.output[0], axis)]
    return [
        (node.input[taken], node.output[given], -2)
        for taken, given in _ATTENTION.get((node.domain, node.op_type), ())
        if taken < len(node.input) and given < len(node.output)
    ]


def _outputs_by_tensor(
    model: ModelProto, nodes: list[NodeProto], sources: dict[str, str]
) -> dict[str, str]:
    """For each tensor that becomes an output as it is, also through an If, that output."""
    ends = {info.name: info.name for info in model.graph.output}
    for node in (node for node in nodes if node.op_type == "If"):
        for body in subgraphs(node):
            pairs = zip(body.output, node.output, strict=False)
            ends |= {inner.name: ends[outer] for inner, outer in pairs if outer in ends}
    return {sources[name]: end for name, end in ends.items() if name in sources} | ends
