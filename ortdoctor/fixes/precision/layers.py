"""The layers whose weights can be quantized."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import onnx_ir as ir

from ortdoctor.edit.editor import ORT_DOMAIN
from ortdoctor.edit.queries import (
    Array,
    constant,
    ints,
    is_op,
    operand,
    optional_operand,
    other_operand,
    produced_by,
    scalar,
    sole_consumer,
    stored_tensor,
)

Kind = Literal["product", "conv", "packed"]

INT8_ARITHMETIC = 4
"""MatMulNBits' `accuracy_level` for it."""
_FEWEST_WEIGHTS = 256
"""Below this, converting the input costs more than the layer does."""


@dataclass(frozen=True, eq=False)
class Layer:
    kind: Kind
    node: ir.Node
    last: ir.Node
    """The Add of its bias or its activation, if that is fused with it; or else the node."""
    shape: tuple[int, ...]
    """Of `weights`."""

    @property
    def key(self) -> str:
        """The same in every copy of the model."""
        return self.result.name or ""

    @property
    def source(self) -> ir.Value:
        return operand(self.node, 0)

    @property
    def result(self) -> ir.Value:
        return self.last.outputs[0]

    @property
    def depth(self) -> int:
        """The multiplications behind one value of the result."""
        return int(np.prod(self.shape[1:])) if self.kind == "conv" else self.shape[0]

    def weights(self) -> Array:
        """A product's have one row for each input."""
        found = _read(operand(self.node, 1))
        assert found is not None
        if self.kind == "conv":
            return found
        found = found.T if self.node.attributes.get_int("transB") else found
        return np.asarray(found * np.float32(self.node.attributes.get_float("alpha", 1.0)))

    def bias(self) -> Array:
        if self.kind == "product" and self.last is not self.node:
            found = _read(other_operand(self.last, self.node.outputs[0]))
        else:
            found = _read(optional_operand(self.node, 2))
        count = self.shape[0 if self.kind == "conv" else 1]
        beta = np.float32(self.node.attributes.get_float("beta", 1.0))
        return np.zeros(count, np.float32) + (0 if found is None else found.ravel() * beta)


def layers_of(model: ir.Model) -> list[Layer]:
    """Of the main graph, in the order of their results."""
    positions = {node: position for position, node in enumerate(model.graph)}
    found = filter(None, map(_layer, model.graph))
    return sorted(found, key=lambda layer: positions[layer.last])


def activation_after(node: ir.Node) -> ir.Node:
    """One that a quantizer's own clipping replaces, or else the node."""
    after = sole_consumer(node.outputs[0], "Relu", "Clip")
    if after is None or (after.op_type == "Clip" and scalar(optional_operand(after, 1)) != 0):
        return node
    return after


def _layer(node: ir.Node) -> Layer | None:
    if node.op_type == "MatMulNBits" and node.domain == ORT_DOMAIN:
        sizes = tuple(node.attributes.get_int(name, 0) for name in "KN")
        is_slow = node.attributes.get_int("accuracy_level") != INT8_ARITHMETIC
        is_float = operand(node, 0).dtype != ir.DataType.FLOAT16
        return Layer("packed", node, node, sizes) if is_slow and is_float else None
    if not is_op(node, "MatMul", "Gemm", "Conv") or node.attributes.get_int("transA"):
        return None
    shape, bias = _stored_shape(operand(node, 1)), optional_operand(node, 2)
    if shape is None or stored_tensor(operand(node, 0)) or (bias and _read(bias) is None):
        return None
    if node.op_type == "Conv":
        return Layer("conv", node, activation_after(node), shape)
    if len(shape) != 2 or np.prod(shape) < _FEWEST_WEIGHTS:
        return None
    shape = shape[::-1] if node.attributes.get_int("transB") else shape
    if bias:
        is_plain = _stored_shape(bias) in ((), (1,), shape[1:], (1, shape[1]))
        return Layer("product", node, node, shape) if is_plain else None
    add = sole_consumer(node.outputs[0], "Add") if node.op_type == "MatMul" else None
    has_bias = add and _stored_shape(other_operand(add, node.outputs[0])) == shape[1:]
    return Layer("product", node, add if add and has_bias else node, shape)


def _stored_shape(value: ir.Value) -> tuple[int, ...] | None:
    """Of a float32 constant. Exporters share one through an Identity, or a Transpose."""
    if node := produced_by(value, "Identity", "Transpose"):
        shape = _stored_shape(operand(node, 0))
        return shape and tuple(shape[axis] for axis in _order(node, len(shape)))
    tensor = stored_tensor(value)
    return tuple(tensor.shape.numpy()) if tensor and tensor.dtype == ir.DataType.FLOAT else None


def _read(value: ir.Value | None) -> Array | None:
    if node := produced_by(value, "Identity", "Transpose"):
        found = _read(operand(node, 0))
        return None if found is None else found.transpose(_order(node, found.ndim))
    return constant(value)


def _order(node: ir.Node, rank: int) -> list[int]:
    return ints(node, "perm", range(rank)[:: -1 if node.op_type == "Transpose" else 1])
