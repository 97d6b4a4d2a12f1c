"""Write a strided 1-D ConvTranspose as a Conv with one channel for each phase, and a shuffle.

In 2-D the same idea loses, because ORT's DepthToSpace costs more than the Conv saves.
"""

import numpy as np
import onnx_ir as ir

from ortdoctor.edit.editor import Editor
from ortdoctor.edit.queries import bias_of, has_explicit_pads, ints, operand, private_weights
from ortdoctor.fixes.rewrites.applying import FOR_THE_CPU, for_each, rewrite
from ortdoctor.model.spellings import Array

_TO_THE_END = np.iinfo(np.int64).max


@rewrite(
    "conv-transpose",
    "Write 1-D ConvTranspose as Conv",
    operators={"ConvTranspose"},
    caution=FOR_THE_CPU,
)
@for_each("ConvTranspose")
def to_conv(node: ir.Node, editor: Editor) -> None:
    tensor, bias = private_weights(node), bias_of(node)
    if tensor is None or bias is None or len(tensor.shape) != 3 or not _is_plain(node):
        return
    _, channel_count, length = tensor.shape.numpy()
    [stride], (left, right) = ints(node, "strides", [1]), ints(node, "pads", [0, 0])
    surplus = right + -length % stride - ints(node, "output_padding", [0])[0]
    if stride == 1 or surplus < 0:
        return
    kernels = _phase_kernels(tensor.numpy(), stride)
    biases = np.tile(np.broadcast_to(bias, channel_count), stride)
    new = editor.replacing(node.outputs[0])
    x = new.on_axes("Unsqueeze", operand(node, 0), [2])  # Only 2-D runs in the blocked layout.
    phases = new.op("Conv", x, kernels, biases, pads=[0, kernels.shape[-1] - 1] * 2)
    total = new.op("Mul", new.size(phases, 3), [stride])
    samples = new.reshape(new.transpose(phases, [0, 2, 3, 1]), 0, total, channel_count)
    whole = new.transpose(samples, [0, 2, 1])
    new.commit(new.op("Slice", whole, [left], [-surplus or _TO_THE_END], [2]))


def _is_plain(node: ir.Node) -> bool:
    steps = {*ints(node, "dilations"), node.attributes.get_int("group", 1)}
    return steps == {1} and has_explicit_pads(node) and "output_shape" not in node.attributes


def _phase_kernels(weights: Array, stride: int) -> Array:
    """From [input, output, length] to [phase * output, input, 1, tap]."""
    inputs, outputs, length = weights.shape
    padded = np.pad(weights, [(0, 0), (0, 0), (0, -length % stride)])
    taps = padded.reshape(inputs, outputs, -1, stride)[:, :, ::-1]
    return taps.transpose(3, 1, 0, 2).reshape(stride * outputs, inputs, 1, -1).copy()
