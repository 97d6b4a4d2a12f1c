"""Reshapes that also hold for empty tensors. Before opset 14, a size of 0 means "as the input"."""

from collections.abc import Sequence

import onnx_ir as ir

from ortdoctor.edit.opset.node_edit import NodeEdit
from ortdoctor.edit.queries import produced_by, stored_tensor

Sizes = Sequence[int | ir.SymbolicDim] | ir.Shape


def constant_shape(old: Sizes | None, new: Sizes | None) -> list[int] | None:
    """A shape for Reshape that always leads from `old` to `new`, if enough is known of them."""
    if new is None:
        return None
    sizes = [size if isinstance(size, int) and size > 0 else -1 for size in new]
    unknown = [axis for axis, size in enumerate(sizes) if size == -1]
    kept = {axis: size for axis, size in enumerate(old or ()) if _is_named(size)}
    if all(axis in kept and kept[axis] == new[axis] for axis in unknown):
        return [max(size, 0) for size in sizes]
    return sizes if len(unknown) == 1 else None


def reshaped(edit: NodeEdit, x: ir.Value, shape: ir.Value) -> ir.Value:
    """`x` in this shape, where 0 means 0. It costs a copy."""
    flat = edit.op("Reshape", x, edit.constant([-1]))
    # Broadcasting puts a 0 wherever the shape has one, for the last Reshape to copy.
    return edit.op("Reshape", edit.op("Expand", flat, _is_filled(edit, shape)), shape)


def drop_allowzero(edit: NodeEdit) -> None:
    x, shape, known = edit.operand(0), edit.operand(1), edit.known(1)
    if not edit.take_attribute("allowzero") or (known is not None and known.all()):
        return
    if (sizes := constant_shape(x.shape, edit.node.outputs[0].shape)) is not None:
        edit.set_input(1, edit.constant(sizes))
    else:
        plain = shape if _is_never_negative(shape) else _without_rest_if_empty(edit, x, shape)
        edit.replace(reshaped(edit, x, plain))


def _without_rest_if_empty(edit: NodeEdit, x: ir.Value, shape: ir.Value) -> ir.Value:
    """ONNX forbids a -1 beside a 0, but ORT 1.32 works it out from the sizes that are not 0."""
    one = edit.constant(1)

    def product_of_others(sizes: ir.Value) -> ir.Value:
        ones_for_zeros = edit.op("Sub", one, _is_filled(edit, sizes))
        return edit.op("ReduceProd", edit.op("Add", edit.op("Abs", sizes), ones_for_zeros))

    rest = edit.op("Div", product_of_others(edit.op("Shape", x)), product_of_others(shape))
    has_zero = edit.op("Sub", one, edit.op("ReduceProd", _is_filled(edit, shape)))
    is_rest = edit.op("Cast", edit.op("Equal", shape, edit.constant(-1)), to=ir.DataType.INT64)
    change = edit.op("Mul", edit.op("Add", rest, one), has_zero)
    return edit.op("Add", shape, edit.op("Mul", is_rest, change))


def _is_named(size: int | ir.SymbolicDim) -> bool:
    return isinstance(size, int) or size.value is not None


def _is_filled(edit: NodeEdit, sizes: ir.Value) -> ir.Value:
    return edit.op("Cast", edit.op("Cast", sizes, to=ir.DataType.BOOL), to=ir.DataType.INT64)


def _is_never_negative(sizes: ir.Value | None) -> bool:
    if (tensor := stored_tensor(sizes)) is not None:
        return bool((tensor.numpy() >= 0).all())
    if node := produced_by(sizes, "Concat", "Mul", "Add"):
        return all(map(_is_never_negative, node.inputs))
    if node := produced_by(sizes, "Gather", "Slice", "Squeeze", "Unsqueeze", "Reshape"):
        return _is_never_negative(node.inputs[0])
    return produced_by(sizes, "Shape") is not None
