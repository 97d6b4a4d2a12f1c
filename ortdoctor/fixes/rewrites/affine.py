"""Chains of Mul, Div, Add, Sub and BatchNormalization that scale and shift each channel."""

from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from ortdoctor.edit.queries import (
    constant,
    is_op,
    operand,
    other_operand,
    rank,
    size,
    sole_consumer,
)
from ortdoctor.model.spellings import Array

AFFINE_OPS = ("Mul", "Div", "Add", "Sub", "BatchNormalization")
_LONGEST_CHAIN = 8  # Every node of a chain may be tried as its start, so this keeps time linear.


@dataclass(frozen=True)
class Affine:
    """`result = source * scale + shift`. Scale and shift hold one number, or one per channel."""

    source: ir.Value
    result: ir.Value
    scale: Array
    shift: Array
    nodes: list[ir.Node]


@dataclass(frozen=True)
class Layout:
    """Where a tensor has its channels."""

    rank: int
    channel_count: int
    axis: int = 1

    @classmethod
    def of(cls, value: ir.Value) -> "Layout | None":
        """The layout of a convolution's input, if its channel count is known."""
        count = size(value, 1)
        return None if count is None else cls(rank(value) or 0, count)

    def per_channel(self, data: Array) -> Array | None:
        """The data as a vector, if broadcasting it changes no shape and follows the channels."""
        shape = (1,) * (self.rank - data.ndim) + data.shape
        if len(shape) > self.rank or data.dtype != np.float32 or shape[self.axis] != data.size:
            return None
        return data.astype(float).ravel() if data.size in (1, self.channel_count) else None


def variable_of(node: ir.Node) -> ir.Value:
    """The input of an affine node that is not its constant."""
    return operand(node, 0 if constant(operand(node, 0)) is None else 1)


def chain_from(first: ir.Node | None, source: ir.Value, layout: Layout) -> Affine | None:
    """The longest chain that starts at this node and whose inner tensors nothing else reads."""
    scale, shift = np.ones(1), np.zeros(1)
    nodes: list[ir.Node] = []
    node, value = first, source
    while node is not None and is_op(node, *AFFINE_OPS) and len(nodes) < _LONGEST_CHAIN:
        with np.errstate(all="ignore"):
            step = _step(node, value, layout)
        if step is None or not all(np.isfinite(part).all() for part in step):
            break
        scale, shift = scale * step[0], shift * step[0] + step[1]
        nodes.append(node)
        value = node.outputs[0]
        node = sole_consumer(value)
    return Affine(source, value, scale, shift, nodes) if nodes else None


def _step(node: ir.Node, value: ir.Value, layout: Layout) -> tuple[Array, Array] | None:
    if node.op_type == "BatchNormalization":
        return _batch_norm_step(node) if layout.axis == 1 else None
    data = constant(other_operand(node, value))
    vector = None if data is None else layout.per_channel(data)
    if vector is None:
        return None
    one, zero, comes_first = np.ones(1), np.zeros(1), node.inputs[0] is value
    if node.op_type == "Sub":
        return (one, -vector) if comes_first else (-one, vector)
    if node.op_type == "Div":
        return (1 / vector, zero) if comes_first else None
    return (vector, zero) if node.op_type == "Mul" else (one, vector)


def _batch_norm_step(node: ir.Node) -> tuple[Array, Array] | None:
    statistics = [data for value in node.inputs[1:] if (data := constant(value)) is not None]
    if len(statistics) != 4 or len(node.outputs) > 1 or node.attributes.get_int("training_mode"):
        return None
    gain, bias, mean, variance = (data.astype(float) for data in statistics)
    scale = gain / np.sqrt(variance + node.attributes.get_float("epsilon", 1e-5))
    return scale, bias - mean * scale
