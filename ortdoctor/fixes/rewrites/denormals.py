"""Set subnormal weights to zero. Many processors take a slow path for each one."""

import numpy as np
import onnx_ir as ir

from ortdoctor.edit.editor import Editor, Target
from ortdoctor.edit.queries import is_op, is_subnormal, stored_tensor
from ortdoctor.fixes.rewrites.applying import rewrite
from ortdoctor.model.denormals import NOTABLE_DENORMALS, multiplied_denormals

# Elsewhere a tiny constant can be an epsilon that keeps a Div or a Log finite.
_LAYERS = ("Conv", "ConvTranspose", "Gemm", "MatMul", "LSTM", "GRU", "RNN", "BatchNormalization")


@rewrite(
    "flush-denormals",
    "Set subnormal weights to zero",
    cures="denormal-weights",
    # A few stray ones are no finding, so flushing those has to win its race.
    is_cure=lambda model: multiplied_denormals(model)[0] >= NOTABLE_DENORMALS,
)
def flush(model: ir.Model, target: Target) -> int:
    editor = Editor(model, target)
    inputs = (value for node in editor.nodes(*_LAYERS) for value in node.inputs if value)
    return sum(_flush(value) for value in dict.fromkeys(inputs))


def _flush(value: ir.Value) -> bool:
    tensor = stored_tensor(value)
    if tensor is None or tensor.dtype not in (ir.DataType.FLOAT, ir.DataType.DOUBLE):
        return False
    data = tensor.numpy()
    subnormal = is_subnormal(data)
    if not subnormal.any() or not all(is_op(node, *_LAYERS) for node in value.consumers()):
        return False
    flushed = ir.tensor(np.where(subnormal, 0, data), name=value.name)
    if node := value.producer():
        node.attributes.clear()
        node.attributes["value"] = ir.AttrTensor("value", flushed)
    else:
        value.const_value = flushed
    return True
