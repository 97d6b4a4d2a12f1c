"""The tensors that are alive at each step of a run."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

from ortdoctor.memory.flow import Flow, Step
from ortdoctor.memory.small_values import SAME_ELEMENTS
from ortdoctor.memory.tensor import Tensor
from ortdoctor.model.graph import Node

_ACTIVATIONS = ("Relu", "LeakyRelu", "Sigmoid", "HardSigmoid", "Tanh", "Clip", "Elu", "Softplus")
_FUSED_INTO = {
    "Conv": {"Add", "Mul", "BatchNormalization", *_ACTIVATIONS},
    "Gemm": set(_ACTIVATIONS),
    "MatMul": {"Mul", "Div"},
}


@dataclass
class _Buffer:
    name: str
    maker: str
    first: int
    last: int


class Peak(NamedTuple):
    byte_count: int
    node: Node | None


class Lifetimes:
    """Which tensors share a buffer, and for how long, does not depend on their sizes."""

    def __init__(self, steps: Sequence[Step], flow: Flow, labels: Collection[str]) -> None:
        """`labels` are those of the free dimensions."""
        self._nodes, self._buffers = [step.node for step in steps], list[_Buffer]()
        tensors, outputs = flow.tensors, set(flow.graph.outputs)
        reads = [node.reads() if node.op_type != "Shape" else [] for node in self._nodes]
        reader_counts = Counter(name for names in (*reads, outputs) for name in names)
        homes: dict[str, _Buffer] = {}
        for at, step in enumerate(steps):
            node, computed = step.node, [name for name in reads[at] if name in homes]
            for name in computed:
                homes[name].last = at
            for name in filter(None, node.outputs):
                if node.op_type in SAME_ELEMENTS and name == node.outputs[0]:
                    home = homes.get(node.input(0))
                else:
                    spent = (
                        homes[one]
                        for one in computed
                        if reader_counts[one] == 1 and tensors[one][:2] == tensors[name][:2]
                        if _overwrites(step, homes[one].maker, len(computed), labels)
                    )
                    if not (home := next(spent, None)):
                        self._buffers.append(home := _Buffer(name, node.op_type, at, at))
                if home:
                    homes[name] = home
        returned = {homes[name].name for name in outputs if name in homes}
        self._buffers = [buffer for buffer in self._buffers if buffer.name not in returned]
        self._with_scratch = [node for node in self._nodes if node.op_type in _SCRATCH]

    def peak(self, tensors: Mapping[str, Tensor], bytes_of: Callable[[Tensor], int]) -> Peak:
        """Of the tensors that are neither inputs nor outputs."""
        changes = [0] * (len(self._nodes) + 1)
        for buffer in self._buffers:
            size = bytes_of(tensors[buffer.name])
            changes[buffer.first] += size
            changes[buffer.last + 1] -= size
        alive = list(accumulate(changes))
        most = max(alive)
        return Peak(most, self._nodes[alive.index(most)] if most else None)

    def scratch(self, tensors: Mapping[str, Tensor]) -> Peak:
        """The most that one CPU kernel takes for its own work."""
        found = Peak(0, None)
        for node in self._with_scratch:
            size = _SCRATCH[node.op_type](node, tensors)
            found = max(found, Peak(size, node), key=lambda peak: peak.byte_count)
        return found


def _overwrites(step: Step, maker: str, operand_count: int, labels: Collection[str]) -> bool:
    """ORT fuses the node into the one before it, or lets it work in place."""
    op_type = step.node.op_type
    if op_type in _FUSED_INTO.get(maker, ()):
        return operand_count == 1 or (maker, op_type) == ("Conv", "Add")
    if op_type != "Softmax" and op_type not in _ACTIVATIONS:
        return False
    # It plans that at the load, so it must know by then that the two shapes are equal.
    shape = step.scope.value(step.node.outputs[0]).shape
    return shape is not None and all(isinstance(size, int) or size in labels for size in shape)


def _shape(tensors: Mapping[str, Tensor], name: str) -> tuple[int, ...]:
    return tensors[name].shape if name in tensors else ()


def _columns(node: Node, tensors: Mapping[str, Tensor]) -> int:
    """One image's windows, laid out as a matrix."""
    wide = node.input(0) if node.op_type == "ConvTranspose" else node.outputs[0]
    weight = tensors.get(node.input(1), Tensor("", ()))
    positions = math.prod(_shape(tensors, wide)[2:])
    return Tensor(weight.dtype, (positions, *weight.shape[1:])).byte_count


def _scores(node: Node, tensors: Mapping[str, Tensor]) -> int:
    """A weight for each pair of tokens, in each head."""
    query, present = _shape(tensors, node.input(0)), _shape(tensors, "".join(node.outputs[1:2]))
    heads = node.attributes.get("num_heads") or node.attributes.get("q_num_heads") or 1
    if len(query) < 3 or not isinstance(heads, int):
        return 0
    keys = present[-2] if len(present) > 3 else query[-2]
    return 4 * math.prod(query[:-1]) * (heads if len(query) == 3 else 1) * keys


def _gates(node: Node, tensors: Mapping[str, Tensor]) -> int:
    """The input's share of each gate, for all steps and directions at once."""
    return 4 * math.prod((*_shape(tensors, node.input(0))[:2], *_shape(tensors, node.input(1))[:2]))


_SCRATCH = {
    **dict.fromkeys(("LSTM", "GRU", "RNN"), _gates),
    **dict.fromkeys(("ConvInteger", "ConvTranspose"), _columns),
    **dict.fromkeys(("Attention", "QAttention", "GroupQueryAttention"), _scores),
}
