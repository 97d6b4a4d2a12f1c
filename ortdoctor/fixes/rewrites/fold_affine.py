"""Fold constant scales and shifts into the weights of the layer before or after them."""

import numpy as np
import onnx_ir as ir

from ortdoctor.fixes.rewrites.affine import AFFINE_OPS, Affine, Layout, chain_from, variable_of
from ortdoctor.fixes.rewrites.editing import Editor
from ortdoctor.fixes.rewrites.matching import (
    Array,
    bias_of,
    has_explicit_pads,
    ints,
    is_op,
    operand,
    private_weights,
    rank,
    sole_consumer,
)
from ortdoctor.fixes.transform import Target

# Beyond this, `x + shift / scale` would round x away.
_LARGEST_MOVED_SHIFT = 100


def fold(model: ir.Model, target: Target) -> int:
    editor = Editor(model, target)
    for layer in editor.nodes("Conv", "ConvTranspose", "Gemm", "MatMul"):
        if (weights := private_weights(layer)) is not None and len(weights.shape) >= 2:
            _fold_into_layer_before(layer, weights, editor)
    for first in editor.nodes(*AFFINE_OPS):
        _fold_into_convs_after(first, editor)
    return editor.change_count


def _fold_into_layer_before(layer: ir.Node, weights: ir.TensorProtocol, editor: Editor) -> None:
    axis, bias, output = _output_axis(layer, weights), bias_of(layer), layer.outputs[0]
    if axis is None or bias is None:
        return
    shape = weights.shape.numpy()
    layout = Layout(len(shape), shape[axis])
    if layer.op_type == "MatMul":
        layout = Layout(rank(output) or 1, shape[axis], axis=-1)
    chain = chain_from(sole_consumer(output), output, layout)
    if chain is None or _is_folded_by_ort(layer, chain):
        return
    scaled = _float32(np.moveaxis(np.moveaxis(weights.numpy(), axis, -1) * chain.scale, -1, axis))
    bias = _float32(bias * chain.scale + chain.shift + np.zeros(shape[axis]))
    new = editor.replacing(chain.result)
    if layer.op_type != "MatMul":
        new.commit(new.like(layer, operand(layer, 0), scaled, bias))
    else:
        product = new.like(layer, operand(layer, 0), scaled)
        new.commit(new.op("Add", product, bias) if bias.any() else product)


def _output_axis(layer: ir.Node, weights: ir.TensorProtocol) -> int | None:
    """The axis of the weights that has one entry for each output channel."""
    attributes = layer.attributes
    if layer.op_type == "ConvTranspose":
        return 1 if attributes.get_int("group", 1) == 1 else None
    if layer.op_type == "Gemm":
        return 1 - attributes.get_int("transB", 0) if attributes.get_float("beta", 1) == 1 else None
    if layer.op_type == "MatMul":
        return 1 if len(weights.shape) == 2 else None
    return 0


def _is_folded_by_ort(layer: ir.Node, chain: Affine) -> bool:
    if layer.op_type == "MatMul":
        return len(chain.nodes) == 1 and bool((chain.scale == 1).all())
    return layer.op_type == "Conv" and [n.op_type for n in chain.nodes] == ["BatchNormalization"]


def _fold_into_convs_after(first: ir.Node, editor: Editor) -> None:
    source = variable_of(first)
    if (layout := Layout.of(source)) is None:
        return
    chain = chain_from(first, source, layout)
    if not chain or chain.result.is_graph_output() or not chain.result.uses():
        return
    convs = chain.result.consumers()
    if not all(_takes_folding(conv, chain.result) for conv in convs):
        return
    # Padding is added after the shift, so there the shift stays: s*x + t is s*(x + t/s).
    keeps_shift = chain.shift.any() and any(map(_is_padded, convs))
    if keeps_shift:
        bounded = np.abs(chain.shift) < _LARGEST_MOVED_SHIFT * np.abs(chain.scale)
        if len(chain.nodes) == 1 or not bounded.all():
            return
        shift = _float32(chain.shift / chain.scale).reshape(-1, *[1] * (layout.rank - 2))
    for conv in convs:
        new = editor.replacing(conv.outputs[0])
        x = new.op("Add", source, shift) if keeps_shift else source
        new.commit(new.like(conv, x, *_absorb(conv, chain.scale, chain.shift * (not keeps_shift))))


def _takes_folding(conv: ir.Node, value: ir.Value) -> bool:
    return (
        is_op(conv, "Conv")
        and conv.inputs[0] is value
        and private_weights(conv) is not None
        and bias_of(conv) is not None
    )


def _is_padded(conv: ir.Node) -> bool:
    return any(ints(conv, "pads")) or not has_explicit_pads(conv)


def _absorb(conv: ir.Node, scale: Array, shift: Array) -> tuple[Array, Array]:
    """The weights and bias with which the Conv scales and shifts its own input."""
    tensor, groups = private_weights(conv), conv.attributes.get_int("group", 1)
    assert tensor is not None
    outputs, inputs, *_ = shape = tensor.shape.numpy()
    weights = tensor.numpy().reshape(groups, outputs // groups, inputs, -1)
    scale, shift = (
        np.broadcast_to(part, groups * inputs).reshape(groups, 1, inputs, 1)
        for part in (scale, shift)
    )
    bias = bias_of(conv) + (weights * shift).sum(axis=(2, 3)).ravel()
    return _float32((weights * scale).reshape(shape)), _float32(bias)


def _float32(data: Array) -> Array:
    return np.ascontiguousarray(data, np.float32)
