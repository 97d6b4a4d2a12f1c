"""Write the residual Add before a layer normalization as a Sum, which ORT does not fuse.

On the CPU, SkipLayerNormalization is slower than the Add and LayerNormalization that it replaces.
"""

import onnx_ir as ir

from ortdoctor.fixes.rewrites.editing import Editor, for_each
from ortdoctor.fixes.rewrites.matching import is_float32, is_op, operand, rank


@for_each("Add")
def keep_apart(add: ir.Node, editor: Editor) -> None:
    terms = [operand(add, 0), operand(add, 1)]
    is_normalized = any(is_op(n, "LayerNormalization", "ReduceMean") for n in add.successors())
    if is_normalized and all(rank(term) == 3 and is_float32(term) for term in terms):
        new = editor.replacing(add.outputs[0])
        new.commit(new.op("Sum", *terms))
