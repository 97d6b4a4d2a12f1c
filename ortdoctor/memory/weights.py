"""What ORT's CPU provider makes of the weights while it loads a model."""

from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

from ortdoctor.memory.flow import Flow
from ortdoctor.memory.small_values import SAME_ELEMENTS
from ortdoctor.memory.tensor import Tensor
from ortdoctor.model.graph import Node
from ortdoctor.model.operator_kinds import FLOAT_COUNTERPARTS, NEVER_FOLDED

# glibc gives a larger block back to the system when it is freed, and keeps a smaller one.
_RETURNED_BYTES = 32 << 20
_KEPT_SHARE = 0.5
"""Of the freed blocks, the share that no later copy fits into. It varies from 0.15 to 0.75."""
_REORDERED_COPIES = 3
"""A 2-D Conv's weight is copied for fusing and for the blocked layout."""
_PACKING = (
    "MatMul",
    "FusedMatMul",
    "Gemm",
    "FusedGemm",
    "LSTM",
    "GRU",
    "Attention",
    "ConvTranspose",
)


class Weights(NamedTuple):
    held: int
    """In the form that the kernels use."""
    left_over: int
    """Earlier copies, which are freed but stay with the process."""
    passing: int
    """The most that is held beyond those two during the load."""
    stored: int
    folded: frozenset[Node]
    """The nodes that are computed once, at the load."""


def cpu_bytes(tensor: Tensor) -> int:
    """The CPU provider computes float16 as float32."""
    return tensor.byte_count * (2 if tensor.dtype == "float16" else 1)


def load_weights(flow: Flow, fed: Collection[str], *, external: bool) -> Weights:
    """`external` weights are mapped from their file, and take no memory until they are read."""
    constant = flow.constants.keys() - fed
    folded, readers = set(), defaultdict(list)
    for node, _, _ in flow.steps:
        reads = node.reads()
        if constant.issuperset(reads) and not node.op_type.startswith(NEVER_FOLDED):
            constant.update(node.outputs)
            folded.add(node)
        for name in constant.intersection(reads):
            readers[name].append(node)
    taken = {step.node for step in flow.steps}
    for _, node in flow.graph.walk():  # ORT prepares the other branches and the loops' bodies too.
        for name in flow.constants.keys() & node.inputs if node not in taken else ():
            readers[name].append(node)

    held, repacked, freed, stored = 0, 0, [], []
    for name in constant - {""}:
        tensor, users = flow.tensors[name], [n for n in readers[name] if n not in folded]
        is_stored = name in flow.constants
        stored += [tensor.byte_count] if is_stored else []
        is_mapped = external and is_stored
        if not users:
            is_view = all(node.op_type in SAME_ELEMENTS for node in readers[name])
            freed += [] if is_view or is_mapped else [(tensor.byte_count, 1.0)]
            continue
        size, is_widened = cpu_bytes(tensor), tensor.dtype == "float16"
        if is_widened and not is_mapped:
            freed.append((tensor.byte_count, 1.0))
        copies = [_copies(node, tensor) for node in users]
        packers = sum(map(bool, copies))
        looks_up = all(_plain(node) == "Gather" for node in users)
        if packers < len(users) and not (is_mapped and looks_up and not is_widened):
            held += size
        held += size if packers else 0
        if any(node.op_type == "MatMulNBits" and node.input(2) == name for node in users):
            held += 2 * size  # The packed weight has each block's sum as well as its scale.
        if packers > 1:  # Each packs it again, before ORT finds that the copies are equal.
            repacked = max(repacked, 2 * size)
        if packers == len(users):
            freed.append((size, max(copies) - (is_mapped and not is_widened)))

    left_over = _KEPT_SHARE * sum(size * count for size, count in freed if size < _RETURNED_BYTES)
    passing = max(
        (size for size, count in freed if size >= _RETURNED_BYTES or not count), default=0
    )
    # The file is parsed whole, and each tensor is then copied out of it.
    parsed = 0 if external else sum(stored) + max(stored, default=0)
    passing = max(passing, repacked, int(parsed - held - left_over))
    return Weights(held, int(left_over), passing, sum(stored), frozenset(folded))


def _plain(node: Node) -> str:
    return FLOAT_COUNTERPARTS.get(node.op_type, node.op_type)


def _copies(node: Node, weight: Tensor) -> float:
    """How often the node copies this weight on the way to its own layout."""
    if node.op_type == "Conv" and len(weight.shape) == 4:
        return _REORDERED_COPIES
    return _plain(node) in _PACKING or node.op_type == "QLinearConv"
