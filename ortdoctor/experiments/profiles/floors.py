"""The least time that each node needs for its arithmetic and its bytes.

Both are counted generously, so that a node that is far above its floor is slow beyond doubt.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

from ortdoctor.model.custom_domains import OWN_DOMAINS
from ortdoctor.model.graph import Graph, Node
from ortdoctor.model.operator_kinds import CONTROL_FLOW, DATA_DEPENDENT
from ortdoctor.ort.profile_events import NodeRun

_FLOPS_PER_ELEMENT = 16
"""About what a vectorized exponential takes."""
_OVERHEAD_MS = 0.005
_READ_A_PART = ("Gather", "GatherND", "GatherElements", "GatherBlockQuantized", "Slice", "Shape")
_PRODUCTS = ("MatMul", "Gemm", "LSTM", "GRU", "RNN", "Attention")
# Their work cannot be told from their shapes.
_UNCOUNTED = {
    *CONTROL_FLOW,
    *DATA_DEPENDENT,
    "Einsum",
    "STFT",
    "DFT",
    "BeamSearch",
    "Det",
    "Inverse",
}


class Rates(NamedTuple):
    """This machine's, as measured on all the threads that the model gets."""

    gflops: float
    gigabytes_per_s: float


def floor_ms(kernel: NodeRun, graph: Graph, node: Node, rates: Rates) -> float | None:
    """For one call. None if the work is not known."""
    is_known = node.domain in OWN_DOMAINS and node.domain != "ai.onnx.ml"
    if (
        not is_known
        or kernel.op_type in _UNCOUNTED
        or not (kernel.output_bytes and kernel.input_shapes)
    ):
        return None
    weights = [value for value in map(graph.constant, node.inputs) if value and value.fixed_shape]
    moved = 2 * kernel.output_bytes
    if kernel.op_type not in _READ_A_PART:
        moved = kernel.output_bytes + 4 * _count(kernel.input_shapes)
        packed = (v for v in weights if list(v.fixed_shape or ()) not in kernel.input_shapes)
        moved += sum(value.byte_count or 0 for value in packed)
    largest = max((value.fixed_shape or () for value in weights), key=math.prod, default=())
    flops = _flops(kernel, node, largest, sum(value.element_count or 0 for value in weights))
    return _OVERHEAD_MS + max(flops / rates.gflops, moved / rates.gigabytes_per_s) / 1e6


def _count(shapes: Iterable[Iterable[int]]) -> int:
    return sum(map(math.prod, shapes))


def _flops(kernel: NodeRun, node: Node, weight: tuple[int, ...], weight_count: int) -> float:
    op_type, data, results = kernel.op_type, kernel.input_shapes[0], _count(kernel.output_shapes)
    if "Conv" in op_type:
        filters = weight if len(weight) > 2 else kernel.input_shapes[:2][-1]
        return 2 * math.prod(filters[1:]) * (math.prod(data) if "Transpose" in op_type else results)
    if any(word in op_type for word in _PRODUCTS) and data:
        rows, longest = math.prod(data[:-1]), max(n for s in kernel.input_shapes for n in (1, *s))
        if "Attention" in op_type:
            return 2 * rows * weight_count + 4 * math.prod(data) * longest
        if "MatMul" in op_type or "Gemm" in op_type:
            return 2 * results * data[-2 if node.attributes.get("transA") and len(data) > 1 else -1]
        return 2 * rows * (weight_count or _count(kernel.input_shapes[1:]))
    window = math.prod(node.attributes.get("kernel_shape") or ())
    read = results if op_type in _READ_A_PART else _count(kernel.input_shapes)
    return max(_FLOPS_PER_ELEMENT * max(read, results), window * results)
