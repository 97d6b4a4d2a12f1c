"""Sum over the second to last axis with a MatMul, where ORT's ReduceSum is slow."""

import numpy as np
import onnx_ir as ir

from ortdoctor.edit.editor import Editor
from ortdoctor.edit.queries import axes, is_float32, operand, rank, size
from ortdoctor.fixes.rewrites.applying import for_each, rewrite

_SHORTEST_AXIS = 32


@rewrite("reduce-to-matmul", "Sum over rows with MatMul", operators={"ReduceSum", "ReduceMean"})
@for_each("ReduceSum", "ReduceMean")
def to_matmul(reduction: ir.Node, editor: Editor) -> None:
    x = operand(reduction, 0)
    length = size(x, -2) or 0
    if length < _SHORTEST_AXIS or not is_float32(x):
        return
    if axes(reduction) in ([-2], [(rank(x) or 0) - 2]):
        weight = 1 / length if reduction.op_type == "ReduceMean" else 1
        new = editor.replacing(reduction.outputs[0])
        total = new.op("MatMul", np.full((1, length), weight, np.float32), x)
        keeps_axis = reduction.attributes.get_int("keepdims", 1)
        new.commit(total if keeps_axis else new.on_axes("Squeeze", total, [-2]))
