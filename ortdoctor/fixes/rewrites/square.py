"""Square with Mul, which is faster than Pow."""

import onnx_ir as ir

from ortdoctor.edit.editor import Editor
from ortdoctor.edit.queries import is_float32, is_op, operand, scalar
from ortdoctor.fixes.rewrites.applying import for_each, rewrite


@rewrite("square", "Square with Mul", operators={"Pow"})
@for_each("Pow")
def to_mul(power: ir.Node, editor: Editor) -> None:
    x = operand(power, 0)
    # ORT's fusions of layer and RMS normalization look for this Pow.
    in_normalization = any(is_op(node, "ReduceMean") for node in power.successors())
    if is_float32(x) and scalar(operand(power, 1), beside=x) == 2 and not in_normalization:
        new = editor.replacing(power.outputs[0])
        new.commit(new.op("Mul", x, x))
