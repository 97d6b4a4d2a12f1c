"""Write the residual Add before a layer normalization as a Sum, which ORT does not fuse.

On the CPU, SkipLayerNormalization is slower than the Add and LayerNormalization that it replaces.
"""

import onnx_ir as ir

from ortdoctor.edit.editor import Editor
from ortdoctor.edit.queries import is_float32, is_op, operand, rank
from ortdoctor.fixes.rewrites.applying import FOR_THE_CPU, for_each, rewrite


@rewrite(
    "split-skip-norm",
    "Keep residual sums out of layer normalization",
    operators={"SkipLayerNormalization"},
    caution=FOR_THE_CPU,
)
@for_each("Add")
def keep_apart(add: ir.Node, editor: Editor) -> None:
    terms = [operand(add, 0), operand(add, 1)]
    is_normalized = any(is_op(n, "LayerNormalization", "ReduceMean") for n in add.successors())
    if is_normalized and all(rank(term) == 3 and is_float32(term) for term in terms):
        new = editor.replacing(add.outputs[0])
        new.commit(new.op("Sum", *terms))
