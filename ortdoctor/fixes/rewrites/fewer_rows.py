"""Compute only the rows that are read, such as a classifier's first token in the last block."""

import numpy as np
import onnx_ir as ir

from ortdoctor.edit.editor import Editor, Target
from ortdoctor.edit.inference import infer_shapes
from ortdoctor.edit.queries import constant, operand, optional_operand, rank
from ortdoctor.edit.rows import on_chosen_rows, row_wise_region
from ortdoctor.fixes.rewrites.applying import rewrite

_TO_THE_END = 2**31 - 1


@rewrite("fewer-rows", "Compute only the rows that are read")
def move_choices_up(model: ir.Model, target: Target) -> int:
    editor = Editor(model, target)
    for node in editor.nodes("Gather", "Slice"):
        if operand(node, 0).producer() and rank(operand(node, 0)) not in (None, 0, 1):
            (_gather if node.op_type == "Gather" else _slice)(node, editor)
    if editor.change_count:
        infer_shapes(model)
    return editor.change_count


def _from_the_end(node: ir.Node, axis: int) -> int:
    return axis if axis < 0 else axis - (rank(operand(node, 0)) or 0)


def _gather(node: ir.Node, editor: Editor) -> None:
    index = constant(operand(node, 1))
    if index is None or index.size != 1 or index.ndim > 1:
        return
    axis, row = _from_the_end(node, node.attributes.get_int("axis", 0)), int(index.item())
    if region := row_wise_region(operand(node, 0), node, axis, takes_an_end=row in (0, -1)):
        new = editor.replacing(node.outputs[0])
        result = on_chosen_rows(new, region, lambda rows: new.op("Gather", rows, [row], axis=axis))
        new.commit(result if index.ndim else new.on_axes("Squeeze", result, [axis]))


def _slice(node: ir.Node, editor: Editor) -> None:
    given = [constant(optional_operand(node, at)) for at in range(1, 5)]
    bounds = [int(one.item()) for one in given if one is not None and np.size(one) == 1]
    if len(bounds) != sum(value is not None for value in node.inputs[1:]) or given[2] is None:
        return
    (start, end, axis, *step), source = bounds, operand(node, 0)
    if step not in ([], [1]) or (start == 0 and end >= _TO_THE_END):
        return
    axis, at_an_end = (
        _from_the_end(node, axis),
        start == 0 < end or (start < 0 and end >= _TO_THE_END),
    )
    if region := row_wise_region(source, node, axis, takes_an_end=at_an_end):
        new = editor.replacing(node.outputs[0])
        new.commit(
            on_chosen_rows(new, region, lambda v: new.op("Slice", v, [start], [end], [axis]))
        )
