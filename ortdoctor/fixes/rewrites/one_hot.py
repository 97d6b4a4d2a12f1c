"""Look rows up with Gather, rather than multiply a one-hot matrix with the table."""

import numpy as np
import onnx_ir as ir

from ortdoctor.edit.editor import Editor
from ortdoctor.edit.queries import (
    constant,
    is_closed,
    operand,
    private_weights,
    produced_by,
    rank,
    size,
)
from ortdoctor.fixes.rewrites.applying import for_each, rewrite

_INDEX_TYPES = (ir.DataType.INT32, ir.DataType.INT64)


@rewrite("one-hot-to-gather", "Write a one-hot MatMul as Gather", operators={"Equal", "MatMul"})
@for_each("MatMul")
def to_gather(product: ir.Node, editor: Editor) -> None:
    cast, table = produced_by(operand(product, 0), "Cast"), private_weights(product)
    equal = cast and produced_by(operand(cast, 0), "Equal")
    if not (cast and equal) or table is None or len(table.shape) != 2:
        return
    row_count = table.shape.numpy()[0]
    indices = _compared_with_range(equal, row_count)
    if indices is None or not is_closed([equal, cast, product], product.outputs[0]):
        return
    new = editor.replacing(product.outputs[0])
    # An index out of range matches nothing, so it is sent to a last row of zeros.
    indices = new.op("Cast", new.on_axes("Squeeze", indices, [-1]), to=ir.DataType.INT64)
    low, high = (np.array(bound, np.int64) for bound in (-1, row_count))
    in_range = new.op("And", new.op("Greater", indices, low), new.op("Less", indices, high))
    rows = np.pad(table.numpy(), [(0, 1), (0, 0)])
    new.commit(new.op("Gather", rows, new.op("Where", in_range, indices, high)))


def _compared_with_range(equal: ir.Node, count: int) -> ir.Value | None:
    """The indices, if the node is `indices[..., None] == arange(count)`."""
    for side in (0, 1):
        indices, steps = operand(equal, side), constant(operand(equal, 1 - side))
        if steps is None or indices.dtype not in _INDEX_TYPES or size(indices, -1) != 1:
            continue
        is_row = steps.shape[-1:] == (count,) and steps.ndim <= (rank(indices) or 0)
        if is_row and np.array_equal(steps.ravel(), np.arange(count)):
            return indices
    return None
