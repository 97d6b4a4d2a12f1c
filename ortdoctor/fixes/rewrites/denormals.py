"""Set subnormal weights to zero. Many processors take a slow path for each one."""

import numpy as np
import onnx_ir as ir

from ortdoctor.fixes.rewrites.editing import Editor
from ortdoctor.fixes.rewrites.matching import is_op, is_subnormal, stored_tensor
from ortdoctor.fixes.transform import Target

# Elsewhere a tiny constant can be an epsilon that keeps a Div or a Log finite.
_LAYERS = ("Conv", "ConvTranspose", "Gemm", "MatMul", "LSTM", "GRU", "RNN", "BatchNormalization")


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
