"""Write `x + x * gate` as `x * (gate + 1)`, where the gate holds one number for each channel."""

import onnx_ir as ir

from ortdoctor.edit.editor import Editor
from ortdoctor.edit.queries import is_float32, other_operand, rank, size, sole_consumer
from ortdoctor.fixes.rewrites.applying import for_each, rewrite


@rewrite("gated-residual", "Factor gated residuals", operators={"Add"})
@for_each("Mul")
def factor(product: ir.Node, editor: Editor) -> None:
    if (add := sole_consumer(product.outputs[0], "Add")) is None:
        return
    x = other_operand(add, product.outputs[0])
    gate = other_operand(product, x)
    is_pooled = rank(gate) == 4 and size(gate, 2) == size(gate, 3) == 1
    if x in product.inputs and is_pooled and is_float32(gate):
        new = editor.replacing(add.outputs[0])
        raised = new.op("Add", gate, 1.0)
        raised.type, raised.shape = gate.type, gate.shape
        new.commit(new.op("Mul", x, raised))
