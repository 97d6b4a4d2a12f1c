"""Store as float the 8-bit weights that a float layer would dequantize on every call."""

import numpy as np
import onnx_ir as ir

from ortdoctor.edit.editor import Editor
from ortdoctor.edit.queries import (
    constant,
    is_op,
    operand,
    optional_operand,
    produced_by,
    sole_consumer,
    stored_tensor,
)
from ortdoctor.fixes.rewrites.applying import for_each, rewrite

_LAYERS = ("Conv", "ConvTranspose", "Gemm", "MatMul")


@rewrite(
    "fold-dequantize",
    "Store dequantized weights as float",
    caution="makes those weights four times as large on disk",
)
@for_each("DequantizeLinear")
def fold(node: ir.Node, editor: Editor) -> None:
    weights, scale = stored_tensor(operand(node, 0)), constant(operand(node, 1))
    given = optional_operand(node, 2)
    zero_point = np.zeros(()) if given is None else constant(given)
    if weights is None or scale is None or zero_point is None or scale.dtype != np.float32:
        return
    # ORT has MatMulNBits for blocked and 4-bit weights.
    if weights.dtype not in (ir.DataType.INT8, ir.DataType.UINT8) or scale.ndim > 1:
        return
    if node.attributes.get_int("block_size") or node.attributes.get_int("output_dtype"):
        return
    if sole_consumer(operand(node, 0)) and _feeds_only_float_layers(node.outputs[0]):
        shape = [1] * len(weights.shape)
        shape[node.attributes.get_int("axis", 1) if scale.size > 1 else 0] = -1
        centred = weights.numpy().astype(np.float32) - zero_point.astype(np.float32).reshape(shape)
        editor.replacing(node.outputs[0]).commit(centred * scale.reshape(shape))


def _feeds_only_float_layers(weights: ir.Value) -> bool:
    """False in a QDQ model, where ORT fuses the DequantizeLinear into an integer kernel."""
    readers = [
        reader
        for node in weights.consumers()
        for reader in (node.outputs[0].consumers() if is_op(node, "Transpose") else [node])
    ]
    return any(is_op(node, *_LAYERS) for node in readers) and not any(
        _is_quantized_activation(value) for node in readers for value in node.inputs
    )


def _is_quantized_activation(value: ir.Value | None) -> bool:
    # ORT moves a DequantizeLinear across these.
    if mover := produced_by(value, "Reshape", "Transpose", "MaxPool", "Squeeze", "Unsqueeze"):
        value = operand(mover, 0)
    node = produced_by(value, "DequantizeLinear")
    return node is not None and stored_tensor(operand(node, 0)) is None
