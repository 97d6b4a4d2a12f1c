"""Pad odd channel counts between convolutions to a multiple of 16, with zero weights.

ORT pads a Conv's channels to its block anyway, but leaves the blocked layout for a pooling whose
channels do not fill whole blocks, and for a Conv with less than one block or no multiple of four.
"""

import numpy as np
import onnx_ir as ir

from ortdoctor.edit.editor import Editor, Target
from ortdoctor.edit.queries import (
    bias_of,
    constant,
    is_op,
    operand,
    private_weights,
    produced_by,
    rank,
    size,
)
from ortdoctor.fixes.rewrites.applying import rewrite

_BLOCK = 16  # That of AVX-512, and a multiple of that of every other processor.
_POOLS = ("GlobalAveragePool", "GlobalMaxPool", "AveragePool", "MaxPool")
_UNARY = ("Relu", "LeakyRelu", "Clip", "Sigmoid", "HardSigmoid", "HardSwish", "Tanh", *_POOLS)


@rewrite("pad-channels", "Pad odd channel counts", operators={"ReorderInput", "ReorderOutput"})
def pad(model: ir.Model, target: Target) -> int:
    editor = Editor(model, target)
    seen: set[ir.Value] = set()
    region_count = 0
    for conv in editor.nodes("Conv"):
        count = _channel_count(conv)
        if conv.outputs[0] in seen or count < 2 or count % _BLOCK == 0:
            continue
        region = _region_of(conv.outputs[0])
        seen.update(region)
        is_pooled = any(produced_by(value, *_POOLS) for value in region)
        if (is_pooled or count < _BLOCK or count % 4) and all(_can_pad(v, count) for v in region):
            for value in region:
                _pad_tensor(value, count, editor)
            region_count += 1
    return region_count


def _channel_count(node: ir.Node) -> int:
    """The output channels of a 2-D Conv whose weights can be padded, else zero."""
    weights = private_weights(node) if is_op(node, "Conv") else None
    if weights is None or len(weights.shape) != 4 or bias_of(node) is None:
        return 0
    return weights.shape.numpy()[0]


def _is_dense_conv(node: ir.Node) -> bool:
    return bool(_channel_count(node)) and node.attributes.get_int("group", 1) == 1


def _is_depthwise_conv(node: ir.Node) -> bool:
    count = _channel_count(node)
    is_grouped = count > 1 and node.attributes.get_int("group", 1) == count
    return is_grouped and size(operand(node, 1), 1) == 1


def _channel_inputs(node: ir.Node) -> list[ir.Value]:
    """The inputs whose channels pass straight to the output. Other nodes have none."""
    variables = [value for value in node.inputs if value is not None and constant(value) is None]
    if is_op(node, "Add", "Mul"):
        return variables if all((rank(value) or 0) <= 4 for value in node.inputs if value) else []
    passes = is_op(node, "BatchNormalization", *_UNARY) or _is_depthwise_conv(node)
    return variables if passes and len(node.outputs) == 1 and variables == [node.inputs[0]] else []


def _region_of(start: ir.Value) -> list[ir.Value]:
    """The tensors that share their channels with this one."""
    region, seen = [start], {start}
    for value in region:
        joined = [node.outputs[0] for node in value.consumers() if value in _channel_inputs(node)]
        joined += _channel_inputs(producer) if (producer := value.producer()) else []
        region.extend(tensor for tensor in dict.fromkeys(joined) if tensor not in seen)
        seen.update(joined)
    return region


def _can_pad(value: ir.Value, count: int) -> bool:
    """Whether it comes from nodes that can make new channels, and goes to ones that ignore them."""
    producer = value.producer()
    if producer is None or value.is_graph_output():
        return False
    if is_op(producer, "Conv") and _channel_count(producer) != count:
        return False
    return all(_is_dense_conv(n) or _channel_inputs(n) for n in (producer, *value.consumers()))


def _pad_tensor(value: ir.Value, count: int, editor: Editor) -> None:
    producer, extra = value.producer(), -count % _BLOCK
    assert producer is not None
    if _is_depthwise_conv(producer):
        producer.attributes["group"] = ir.AttrInt64("group", count + extra)
    axis = 0 if is_op(producer, "Conv", "BatchNormalization") else -3
    for index in range(len(producer.inputs)):
        _pad_constant(producer, index, axis, extra, editor)
    for conv in filter(_is_dense_conv, value.consumers()):
        _pad_constant(conv, 1, 1, extra, editor)
    value.name = editor.new_name(f"{value.name}_padded")
    if value.shape is not None:
        value.shape = ir.Shape([value.shape[0], count + extra, *value.shape[2:]])


def _pad_constant(node: ir.Node, index: int, axis: int, extra: int, editor: Editor) -> None:
    data = constant(node.inputs[index])
    if data is None or data.ndim < -axis or data.shape[axis] == 1:
        return
    widths = [(0, 0)] * data.ndim
    widths[axis] = (0, extra)
    is_variance = is_op(node, "BatchNormalization") and index == 4
    editor.set_constant(node, index, np.pad(data, widths, constant_values=int(is_variance)))
