"""Lift 1-D convolutions, and the elementwise nodes between them, to 2-D.

ORT has its blocked layout only for 2-D convolutions. Each node becomes Unsqueeze, node, Squeeze,
and an Unsqueeze that would follow a Squeeze is left out, so whole regions stay lifted.
"""

import onnx_ir as ir

from ortdoctor.edit.editor import Editor, Replacement, Target
from ortdoctor.edit.queries import axes, ints, operand, produced_by, rank, size, stored_tensor
from ortdoctor.fixes.rewrites.applying import rewrite

_HEIGHT = 2
_WIDEST_BLOCK = 16
_ELEMENTWISE = ("Add", "Sub", "Mul", "Div", "Relu", "LeakyRelu", "Sigmoid", "Tanh", "HardSigmoid")


@rewrite("lift-conv1d", "Lift 1-D convolutions to 2-D", operators={"Conv", "FusedConv"})
def lift(model: ir.Model, target: Target) -> int:
    editor = Editor(model, target)
    conv_count = 0
    for node in editor.nodes("Conv", "BatchNormalization", *_ELEMENTWISE):
        if node.op_type == "Conv":
            conv_count += _lift_conv(node, editor)
        elif conv_count:
            _lift_elementwise(node, editor)
    return conv_count


def _lift_conv(conv: ir.Node, editor: Editor) -> bool:
    weights = stored_tensor(operand(conv, 1))
    if weights is None or len(weights.shape) != 3 or weights.dtype != ir.DataType.FLOAT:
        return False
    changed = {
        name: [1, *ints(conv, name)]
        for name in ("kernel_shape", "strides", "dilations")
        if name in conv.attributes
    }
    if pads := ints(conv, "pads"):
        changed["pads"] = [0, pads[0], 0, pads[1]]
    new = editor.replacing(conv.outputs[0])
    # ORT folds the Unsqueeze of the weights at load, so they need not be read here.
    x, kernel = (_lifted(operand(conv, index), new) for index in (0, 1))
    if extra := _missing_channels(conv, weights.shape.numpy()[1]):
        x, kernel = (new.op("Pad", value, [0, 0, 0, 0, 0, extra, 0, 0]) for value in (x, kernel))
    _commit(new.like(conv, x, kernel, *conv.inputs[2:], **changed), conv, new)
    return True


def _missing_channels(conv: ir.Node, input_count: int) -> int:
    """ORT blocks a wide input only if its channels come in fours, and a spectrum has one more."""
    is_dense = conv.attributes.get_int("group", 1) == 1
    return -input_count % 4 if is_dense and input_count > _WIDEST_BLOCK else 0


def _lift_elementwise(node: ir.Node, editor: Editor) -> None:
    count = 1 if node.op_type == "BatchNormalization" else len(node.inputs)
    operands = [operand(node, index) for index in range(count)]
    if len(node.outputs) > 1 or not any(map(_already_lifted, operands)):
        return
    if all(rank(value) in (0, 1, 3) or _already_lifted(value) for value in operands):
        new = editor.replacing(node.outputs[0])
        inputs = [value if rank(value) in (0, 1) else _lifted(value, new) for value in operands]
        _commit(new.like(node, *inputs, *node.inputs[count:]), node, new)


def _commit(lifted: ir.Value, original: ir.Node, new: Replacement) -> None:
    old = original.outputs[0]
    lifted.type, lifted.shape = old.type, ir.Shape([None, size(old, 1), 1, None])
    new.commit(new.on_axes("Squeeze", lifted, [_HEIGHT]))


def _already_lifted(value: ir.Value) -> ir.Value | None:
    squeeze = produced_by(value, "Squeeze")
    if squeeze is None or axes(squeeze) != [_HEIGHT] or rank(operand(squeeze, 0)) != 4:
        return None
    return operand(squeeze, 0)


def _lifted(value: ir.Value, new: Replacement) -> ir.Value:
    # ORT merges equal Unsqueeze nodes, so a tensor with several readers is still lifted once.
    return _already_lifted(value) or new.on_axes("Unsqueeze", value, [_HEIGHT])
