"""Static int8 for Convs, in the QDQ form that ORT fuses into its integer kernels."""

from collections.abc import Collection, Mapping

import numpy as np
import onnx_ir as ir

from ortdoctor.edit.editor import Editor, Replacement
from ortdoctor.edit.queries import Array, is_op, operand
from ortdoctor.fixes.precision.layers import Layer, activation_after
from ortdoctor.fixes.precision.rounding import Grid, column_scales, to_int8

_BETWEEN = ("Add", "Concat", "MaxPool", "GlobalAveragePool")
_LARGEST_BIAS = 2**30


def rounded_tensors(model: ir.Model, convs: Collection[Layer]) -> list[ir.Value]:
    """The results of these Convs, and of the nodes that stand between two of them."""
    between = [node for node in model.graph if is_op(node, *_BETWEEN) and len(node.outputs) == 1]
    found = dict.fromkeys(conv.result for conv in convs)
    joins = []
    for node in between:
        if all(value in found for value in node.inputs):
            joins.append(node)
            found[activation_after(node).outputs[0]] = None
    needed: set[ir.Value | None] = {conv.source for conv in convs}
    for node in reversed(joins):
        if (result := activation_after(node).outputs[0]) in needed:
            needed.update(node.inputs)
        else:
            del found[result]
    return list(found)


def round_trip(new: Replacement, value: ir.Value, grid: Grid) -> ir.Value:
    return new.op("DequantizeLinear", new.op("QuantizeLinear", value, *grid), *grid)


def int8_conv(
    new: Replacement, layer: Layer, source: ir.Value, grid: Grid, mean: Array
) -> ir.Value:
    """With its activation, and not yet rounded. `source` lies on `grid`."""
    weights, bias = layer.weights(), layer.bias()
    count, by_channel = len(weights), (-1,) + (1,) * (weights.ndim - 1)
    scales = column_scales(np.moveaxis(weights, 1, -1).reshape(count, -1).T)  # The kernel's order.
    scales = np.maximum(scales, np.abs(bias) / grid.scale / _LARGEST_BIAS).astype(np.float32)
    steps = to_int8(weights, scales.reshape(by_channel))
    groups = layer.node.attributes.get_int("group", 1)
    lost = (weights - steps * scales.reshape(by_channel)).reshape(groups, count // groups, -1)
    means = np.repeat(mean.reshape(groups, 1, -1), weights[0, 0].size, axis=-1)
    bias_scales = np.maximum(scales * grid.scale, np.finfo(np.float32).tiny)
    bias_steps = np.rint((bias + (lost * means).sum(axis=-1).ravel()) / bias_scales)
    stored = [
        new.op("DequantizeLinear", data, scale, np.zeros(count, data.dtype), axis=0)
        for data, scale in ((steps, scales), (bias_steps.astype(np.int32), bias_scales))
    ]
    return with_activation(new, layer, new.like(layer.node, source, *stored))


def with_activation(new: Replacement, layer: Layer, result: ir.Value) -> ir.Value:
    last = layer.last
    return result if last is layer.node else new.like(last, result, *last.inputs[1:])


def quantize_convs(
    editor: Editor, convs: Collection[Layer], grids: Mapping[str, Grid], means: Mapping[str, Array]
) -> None:
    """Nodes are replaced in their order, so that each finds its inputs rounded already."""
    by_result = {conv.result: conv for conv in convs}
    rounded = {value for value in rounded_tensors(editor.model, convs) if value.name in grids}
    on_grid: dict[ir.Value, tuple[ir.Value, Grid]] = {}
    for node in [node for node in editor.model.graph if node.outputs[0] in rounded]:
        old, new = node.outputs[0], editor.replacing(node.outputs[0])
        grid = grids[old.name or ""]
        if conv := by_result.get(old):
            name = conv.source.name or ""
            if conv.source not in on_grid:
                on_grid[conv.source] = round_trip(new, conv.source, grids[name]), grids[name]
            result = int8_conv(new, conv, *on_grid[conv.source], means[name])
        else:
            result = new.like(node, *node.inputs)
            if node.op_type == "MaxPool":  # ORT fuses it only if both ends share a grid.
                grid = on_grid.get(operand(node, 0), (old, grid))[1]
        new.commit(result := round_trip(new, result, grid))
        on_grid[result] = result, grid
