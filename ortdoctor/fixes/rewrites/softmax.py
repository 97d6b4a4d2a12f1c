"""Spell out a Softmax over a short inner axis, for which ORT transposes the tensor twice."""

import math

import onnx_ir as ir

from ortdoctor.edit.editor import Editor
from ortdoctor.edit.queries import is_float32, operand, rank, size
from ortdoctor.fixes.rewrites.applying import FOR_THE_CPU, for_each, rewrite

_LONGEST_AXIS = 32
_SHORTEST_RUN = 64  # Of elements after the axis. With fewer, the reductions are slower still.


@rewrite(
    "inner-softmax",
    "Spell out Softmax over an inner axis",
    operators={"Softmax"},
    caution=FOR_THE_CPU,
)
@for_each("Softmax")
def spell_out(softmax: ir.Node, editor: Editor) -> None:
    x, axis = operand(softmax, 0), softmax.attributes.get_int("axis", -1)
    # Before opset 13 a Softmax spans all the axes from this one on.
    if editor.opset < 13 or not is_float32(x):
        return
    length = size(x, axis)
    later = range(axis + 1, 0 if axis < 0 else rank(x) or 0)
    run = math.prod(size(x, other) or _SHORTEST_RUN for other in later)
    if length and length <= _LONGEST_AXIS and run >= _SHORTEST_RUN:
        new = editor.replacing(softmax.outputs[0])
        powers = new.op("Exp", new.op("Sub", x, new.on_axes("ReduceMax", x, [axis])))
        new.commit(new.op("Div", powers, new.on_axes("ReduceSum", powers, [axis])))
