"""Questions about an editable graph. None of them changes it."""

from collections.abc import Collection, Iterable

import numpy as np
import onnx_ir as ir

from ortdoctor.model.spellings import Array as Array


def is_op(node: ir.Node | None, *op_types: str) -> bool:
    return node is not None and node.op_type in op_types and node.domain in ("", "ai.onnx")


def operand(node: ir.Node, index: int) -> ir.Value:
    """An input that the operator's schema requires."""
    value = optional_operand(node, index)
    if value is None:
        raise ValueError(f"{node.op_type} has no input {index}.")
    return value


def optional_operand(node: ir.Node, index: int) -> ir.Value | None:
    return node.inputs[index] if index < len(node.inputs) else None


def other_operand(node: ir.Node, value: ir.Value) -> ir.Value:
    return operand(node, 1 if node.inputs[0] is value else 0)


def ints(node: ir.Node, name: str, default: Iterable[int] = ()) -> list[int]:
    return list(node.attributes.get_ints(name, default))


def stored_tensor(value: ir.Value | None) -> ir.TensorProtocol | None:
    """A constant's tensor, still unread. An initializer that is also an input is no constant."""
    if value is None or value.is_graph_input():
        return None
    return ir.convenience.get_const_tensor(value)


def constant(value: ir.Value | None) -> Array | None:
    """A constant's data, also behind the Reshape that some exporters put on each bias."""
    if (tensor := stored_tensor(value)) is not None:
        return tensor.numpy()
    if reshape := produced_by(value, "Reshape"):
        data, shape = (stored_tensor(optional_operand(reshape, index)) for index in (0, 1))
        if data is not None and shape is not None and shape.numpy().prod() == data.size:
            return data.numpy().reshape(shape.numpy())
    return None


def scalar(value: ir.Value | None, beside: ir.Value | None = None) -> float | None:
    """A constant of one element, unless broadcasting it would add axes to `beside`."""
    tensor = stored_tensor(value)
    if tensor is None or tensor.size != 1:
        return None
    if beside is not None and len(tensor.shape) > (rank(beside) or 0):
        return None
    return float(tensor.numpy().item())


def private_weights(node: ir.Node) -> ir.TensorProtocol | None:
    """The node's float32 weights, if changing them leaves no second copy in the model."""
    tensor = stored_tensor(operand(node, 1))
    if tensor is None or tensor.dtype != ir.DataType.FLOAT:
        return None
    return tensor if sole_consumer(operand(node, 1)) else None


def is_float32(value: ir.Value) -> bool:
    return value.dtype == ir.DataType.FLOAT


def is_subnormal(data: Array) -> Array:
    return np.asarray((np.abs(data) < np.finfo(data.dtype).smallest_normal) & (data != 0))


def rank(value: ir.Value) -> int | None:
    return None if value.shape is None else len(value.shape)


def size(value: ir.Value, axis: int) -> int | None:
    """The length of an axis, if it is fixed."""
    if value.shape is None or not -len(value.shape) <= axis < len(value.shape):
        return None
    length = value.shape[axis]
    return length if isinstance(length, int) and length > 0 else None


def axes(node: ir.Node) -> list[int] | None:
    """The axes of a reduction or a Squeeze, whether they are an attribute or an input."""
    if "axes" in node.attributes:
        return ints(node, "axes")
    given = constant(optional_operand(node, 1))
    return None if given is None else [int(axis) for axis in given.ravel()]


def produced_by(value: ir.Value | None, *op_types: str) -> ir.Node | None:
    node = None if value is None else value.producer()
    return node if is_op(node, *op_types) else None


def sole_consumer(value: ir.Value, *op_types: str) -> ir.Node | None:
    """The one node that reads the value, if it is in the same graph and of one of these types."""
    uses = value.uses()
    if len(uses) != 1 or value.is_graph_output():
        return None
    node = next(iter(uses)).node
    if node.graph is not value.graph and stored_tensor(value) is None:
        return None
    return node if not op_types or is_op(node, *op_types) else None


def is_closed(nodes: Collection[ir.Node], result: ir.Value) -> bool:
    """Whether `result` is all that the rest of the model reads from these nodes."""
    return all(
        not value.is_graph_output() and all(use.node in nodes for use in value.uses())
        for node in nodes
        for value in node.outputs
        if value is not result
    )


def has_explicit_pads(conv: ir.Node) -> bool:
    return conv.attributes.get_string("auto_pad", "NOTSET") in ("NOTSET", "VALID")


def bias_of(conv: ir.Node) -> Array | None:
    """The bias, which is zero if there is none, or None if it is not constant."""
    bias = optional_operand(conv, 2)
    return np.zeros(1, np.float32) if bias is None else constant(bias)


def same_size(first: ir.Value, first_axis: int, second: ir.Value, second_axis: int) -> bool:
    """Whether two axes are equal on every input. Being free, both of them, is not enough."""
    if first.shape is None or second.shape is None:
        return False
    one, other = first.shape[first_axis], second.shape[second_axis]
    return one == other and (isinstance(one, int) or one.value is not None)
