"""Turn a normalization over the last axis, however it is spelt, into one that ORT runs fused."""

from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from ortdoctor.fixes.rewrites.affine import Layout, chain_from
from ortdoctor.fixes.rewrites.editing import Editor, Replacement, for_each
from ortdoctor.fixes.rewrites.matching import (
    Array,
    axes,
    is_closed,
    is_float32,
    operand,
    other_operand,
    produced_by,
    rank,
    scalar,
    size,
    sole_consumer,
)


@dataclass(frozen=True)
class _Normalization:
    """`result = (x - mean) / sqrt(variance + epsilon)`."""

    x: ir.Value
    epsilon: float
    result: ir.Value
    nodes: list[ir.Node]


@for_each("Sqrt", "Pow")
def respell(root: ir.Node, editor: Editor) -> None:
    found = _match(root)
    if found is None or not is_float32(found.x) or not is_closed(found.nodes, found.result):
        return
    x, width, channel_count = found.x, size(found.x, -1), size(found.x, 1)
    if width is not None:
        _to_layer_norm(found, Layout(rank(x) or 1, width, axis=-1), editor)
    elif rank(x) == 3 and channel_count is not None:
        # LayerNormalization needs a gain as long as the axis, and this axis has no fixed length.
        new, ones = editor.replacing(found.result), np.ones(channel_count, np.float32)
        new.commit(new.op("InstanceNormalization", x, ones, 0 * ones, epsilon=found.epsilon))


def _to_layer_norm(found: _Normalization, layout: Layout, editor: Editor) -> None:
    chain = chain_from(sole_consumer(found.result), found.result, layout)
    if chain and _is_fused_already([*found.nodes, *chain.nodes]):
        return
    zeros = np.zeros(layout.channel_count, np.float32)
    parts = (chain.scale, chain.shift) if chain else (zeros + 1, zeros)
    gain, bias = (zeros + part.astype(np.float32) for part in parts)
    new = editor.replacing(chain.result if chain else found.result)
    if editor.opset >= 17:
        new.commit(new.op("LayerNormalization", found.x, gain, bias, epsilon=found.epsilon))
    else:
        new.commit(_spell_out(found, gain, bias, new))


def _spell_out(found: _Normalization, gain: Array, bias: Array, new: Replacement) -> ir.Value:
    centred = new.op("Sub", found.x, new.on_axes("ReduceMean", found.x, [-1]))
    variance = new.on_axes("ReduceMean", new.op("Pow", centred, 2.0), [-1])
    unit = new.op("Div", centred, new.op("Sqrt", new.op("Add", variance, found.epsilon)))
    return new.op("Add", new.op("Mul", unit, gain), bias)


def _is_fused_already(nodes: list[ir.Node]) -> bool:
    spelling = ["ReduceMean", "Sub", "Pow", "ReduceMean", "Add", "Sqrt", "Div", "Mul", "Add"]
    return [node.op_type for node in dict.fromkeys(nodes)] == spelling


def _match(root: ir.Node) -> _Normalization | None:
    add = produced_by(operand(root, 0), "Add")
    mean = add and next(filter(None, map(_last_axis_mean, add.inputs)), None)
    square = mean and _square(operand(mean, 0))
    if not (add and mean and square):
        return None
    epsilon = scalar(other_operand(add, mean.outputs[0]), beside=mean.outputs[0])
    centring, division = _centring(operand(square, 0)), _division(root)
    if epsilon is None or not centring or not division:
        return None
    # Some exporters subtract the mean twice: for the variance, and for the result.
    again = _centring(operand(division[-1], 0)) or _centring(operand(division[-1], 1))
    x = operand(centring[-1], 0)
    if not again or operand(again[-1], 0) is not x:
        return None
    nodes = [*centring, *again, square, mean, add, *division]
    return _Normalization(x, epsilon, division[-1].outputs[0], nodes)


def _last_axis_mean(value: ir.Value | None) -> ir.Node | None:
    mean = produced_by(value, "ReduceMean")
    if mean is None or not mean.attributes.get_int("keepdims", 1):
        return None
    return mean if axes(mean) in ([-1], [(rank(operand(mean, 0)) or 0) - 1]) else None


def _square(value: ir.Value) -> ir.Node | None:
    if power := produced_by(value, "Pow"):
        return power if scalar(operand(power, 1), beside=operand(power, 0)) == 2 else None
    product = produced_by(value, "Mul")
    return product if product and product.inputs[0] is product.inputs[1] else None


def _centring(value: ir.Value) -> list[ir.Node]:
    """The nodes of `x - mean(x)`."""
    difference = produced_by(value, "Sub")
    mean = difference and _last_axis_mean(operand(difference, 1))
    if difference and mean and mean.inputs[0] is difference.inputs[0]:
        return [mean, difference]
    return []


def _division(root: ir.Node) -> list[ir.Node]:
    """The nodes from this Sqrt or Pow on that divide some tensor by the square root."""
    power = 0.5 if root.op_type == "Sqrt" else scalar(operand(root, 1), beside=operand(root, 0))
    nodes = [root]
    inverse = sole_consumer(root.outputs[0], "Reciprocal", "Div")
    if power == 0.5 and inverse:
        nodes.append(inverse)
        if inverse.op_type == "Div":
            if inverse.inputs[1] is not root.outputs[0]:
                return []
            if scalar(operand(inverse, 0), beside=root.outputs[0]) != 1:
                return nodes
    elif power != -0.5:
        return []
    product = sole_consumer(nodes[-1].outputs[0], "Mul")
    return [*nodes, product] if product else []
