"""Reshapes that also hold for empty tensors. Before opset 14, a size of 0 means "as the input"."""

from collections.abc import Iterator, Sequence

import onnx_ir as ir

from ortdoctor.edit.opset.node_edit import NodeEdit
from ortdoctor.edit.queries import is_op, produced_by, stored_tensor

ALLOWZERO_OPSET = 14

Sizes = Sequence[int | ir.SymbolicDim] | ir.Shape


def reshaped(
    edit: NodeEdit, x: ir.Value, shape: ir.Value, old: Sizes | None, new: Sizes | None
) -> ir.Value:
    """`x` in this shape, where 0 means 0. `old` and `new` are what is known of the two shapes."""
    if edit.opset >= ALLOWZERO_OPSET:
        return edit.op("Reshape", x, shape, allowzero=1)
    if _zeros_copy_zeros(old, new):
        return edit.op("Reshape", x, shape)
    fixed = [size if _is_positive(size) else -1 for size in new or ()]
    if fixed.count(-1) == 1:
        return edit.op("Reshape", x, edit.constant(fixed))
    # Broadcasting puts a 0 wherever the shape has one, for the last Reshape to copy.
    is_filled = edit.op("Cast", edit.op("Cast", shape, to=ir.DataType.BOOL), to=ir.DataType.INT64)
    flat = edit.op("Reshape", x, edit.constant([-1]))
    return edit.op("Reshape", edit.op("Expand", flat, is_filled), shape)


def drop_allowzero(edit: NodeEdit) -> None:
    x, shape = edit.operand(0), edit.operand(1)
    if not edit.take_attribute("allowzero") or _has_no_zero(shape):
        return
    known = edit.known(1)
    new = edit.node.outputs[0].shape if known is None else known.tolist()
    if not _zeros_copy_zeros(x.shape, new):
        edit.replace(reshaped(edit, x, shape, x.shape, new))


def may_reshape_to_zero(node: ir.Node) -> bool:
    if not (is_op(node, "Reshape") and node.attributes.get_int("allowzero")):
        return False
    return not _has_no_zero(node.inputs[1])


def _has_no_zero(shape: ir.Value | None) -> bool:
    """With `allowzero`, a shape may not hold both -1 and 0."""
    if (tensor := stored_tensor(shape)) is not None:
        return bool(tensor.numpy().all())
    return -1 in _constant_sizes(shape)


def _constant_sizes(shape: ir.Value | None) -> Iterator[int]:
    if (tensor := stored_tensor(shape)) is not None:
        yield from tensor.numpy().ravel().tolist()
    elif node := produced_by(shape, "Concat"):
        for part in node.inputs:
            yield from _constant_sizes(part)
    elif node := produced_by(shape, "Unsqueeze"):
        yield from _constant_sizes(node.inputs[0])


def _zeros_copy_zeros(old: Sizes | None, new: Sizes | None) -> bool:
    kept = {axis: size for axis, size in enumerate(old or ()) if _is_known(size)}
    return new is not None and all(
        _is_positive(size) or (axis in kept and kept[axis] == size) for axis, size in enumerate(new)
    )


def _is_known(size: int | ir.SymbolicDim) -> bool:
    """Whether it has a number or a name, by which to compare it."""
    return isinstance(size, int) or size.value is not None


def _is_positive(size: int | ir.SymbolicDim) -> bool:
    return isinstance(size, int) and size > 0
