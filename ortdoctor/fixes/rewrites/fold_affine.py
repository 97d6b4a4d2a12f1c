"""Fold constant scales and shifts into the weights of the layer before or after them."""

import numpy as np
import onnx_ir as ir

from ortdoctor.edit.editor import Editor, Target
from ortdoctor.edit.queries import (
    bias_of,
    has_explicit_pads,
    ints,
    is_float32,
    is_op,
    operand,
    private_weights,
    rank,
    sole_consumer,
)
from ortdoctor.fixes.rewrites.affine import AFFINE_OPS, Affine, Layout, chain_from, variable_of
from ortdoctor.fixes.rewrites.applying import ARITHMETIC, rewrite
from ortdoctor.model.spellings import Array

_LARGEST_SHIFT = 300
"""Enough for pixels. A mean that is far above the spread must be subtracted first, or digits go."""


@rewrite(
    "fold-affine",
    "Fold constant scales and shifts into weights",
    operators=ARITHMETIC | {"BatchNormalization"},
)
def fold(model: ir.Model, target: Target) -> int:
    editor = Editor(model, target)
    fold_into_layers(editor)
    for first in editor.nodes(*AFFINE_OPS):
        _fold_into_convs_after(first, editor)
    return editor.change_count


def fold_into_layers(editor: Editor, *, also_what_ort_folds: bool = False) -> None:
    for layer in editor.nodes("Conv", "ConvTranspose", "Gemm", "MatMul"):
        if (weights := private_weights(layer)) is not None and len(weights.shape) >= 2:
            always = also_what_ort_folds and layer.op_type == "Conv"
            _fold_into_layer_before(layer, weights, editor, always)


def _fold_into_layer_before(
    layer: ir.Node, weights: ir.TensorProtocol, editor: Editor, always: bool
) -> None:
    axis, bias, output = _output_axis(layer, weights), bias_of(layer), layer.outputs[0]
    if axis is None or bias is None:
        return
    shape = weights.shape.numpy()
    layout = Layout(len(shape), shape[axis])
    if layer.op_type == "MatMul":
        layout = Layout(rank(output) or 1, shape[axis], axis=-1)
    chain = chain_from(sole_consumer(output), output, layout)
    if chain is None or (not always and _is_folded_by_ort(layer, chain)):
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
    return layer.op_type == "Conv" and _is_one_batch_norm(chain)


def _is_one_batch_norm(chain: Affine) -> bool:
    return [node.op_type for node in chain.nodes] == ["BatchNormalization"]


def _fold_into_convs_after(first: ir.Node, editor: Editor) -> None:
    source = variable_of(first)
    layout = Layout.of(source)
    if layout is None or not is_float32(source):
        return
    if (chain := chain_from(first, source, layout)) is None:
        return
    if np.abs(chain.shift).max() > _LARGEST_SHIFT:
        return
    convs = [node for node, index in chain.result.uses() if is_op(node, "Conv") and index == 0]
    only_convs = len(convs) == len(chain.result.uses()) and not chain.result.is_graph_output()
    if only_convs and all(_can_absorb(conv, chain) for conv in convs):
        for conv in convs:
            new = editor.replacing(conv.outputs[0])
            new.commit(new.like(conv, source, *_absorb(conv, chain.scale, chain.shift)))
    elif convs and layout.rank == 4 and not _is_one_batch_norm(chain):
        _to_batch_norm(chain, layout, editor)


def _can_absorb(conv: ir.Node, chain: Affine) -> bool:
    # Padding is added after the shift, so a padded Conv can take a scale alone.
    is_padded = any(ints(conv, "pads")) or not has_explicit_pads(conv)
    is_editable = private_weights(conv) is not None and bias_of(conv) is not None
    return is_editable and not (is_padded and chain.shift.any())


def _to_batch_norm(chain: Affine, layout: Layout, editor: Editor) -> None:
    """ORT runs this in its blocked layout, but reorders the tensor twice for a constant Add."""
    zeros = np.zeros(layout.channel_count, np.float32)
    scale, shift = (_float32(zeros + part) for part in (chain.scale, chain.shift))
    new = editor.replacing(chain.result)
    # cuDNN refuses an epsilon of zero. With this variance the two add up to one.
    new.commit(
        new.op("BatchNormalization", chain.source, scale, shift, zeros, zeros + 0.5, epsilon=0.5)
    )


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
