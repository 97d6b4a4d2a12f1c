"""Moves a choice of rows up through the nodes that treat each row by itself."""

from collections.abc import Callable

import onnx_ir as ir

from ortdoctor.edit.editor import ORT_DOMAIN, Replacement
from ortdoctor.edit.queries import (
    axes,
    is_op,
    operand,
    produced_by,
    rank,
    same_size,
    size,
    stored_tensor,
)

_BY_ELEMENT = (
    *("Add", "Sub", "Mul", "Div", "Pow", "Sum", "Min", "Max", "Where", "Clip", "Cast", "Identity"),
    *("Neg", "Abs", "Sqrt", "Reciprocal", "Exp", "Log", "Erf", "Tanh", "Sigmoid", "Relu", "Gelu"),
    *("LeakyRelu", "Elu", "Softplus", "HardSigmoid", "HardSwish", "Mish", "Swish", "Sin", "Cos"),
)
_ALONG_LAST_AXIS = ("LayerNormalization", "RMSNormalization", "SimplifiedLayerNormalization")
_OF_ORT = ("Gelu", "FastGelu", "BiasGelu", "QuickGelu", "MatMulNBits")
_REDUCTIONS = ("ReduceMean", "ReduceSum", "ReduceMax", "ReduceL2")
_LAYERS = ("MatMul", "MatMulNBits")

Region = dict[ir.Node, list[int]]
"""Nodes, the last first, each with the positions of the inputs that have the rows."""


def row_wise_region(value: ir.Value, reader: ir.Node, axis: int, *, takes_an_end: bool) -> Region:
    """The nodes whose rows only `reader` needs. Empty if there is no layer among them.

    `axis` counts from the end. An operand may turn out to have one row, which broadcasts. That is
    safe only if the choice `takes_an_end`.
    """
    assert reader.graph is not None
    region: Region = {reader: [0]}
    pending = {value.producer()}
    for node in reversed(reader.graph):
        if node not in pending or len(node.outputs) != 1 or node.outputs[0].is_graph_output():
            continue
        if any(at not in region.get(user, ()) for user, at in node.outputs[0].uses()):
            continue
        if (positions := _with_rows(node, axis, takes_an_end)) is not None:
            region[node] = positions
            pending.update(operand(node, at).producer() for at in positions)
    del region[reader]
    return region if any(node.op_type in _LAYERS for node in region) else {}


def on_chosen_rows(
    new: Replacement, region: Region, choose: Callable[[ir.Value], ir.Value]
) -> ir.Value:
    """The region again, on fewer rows. `choose` must keep the axis."""
    fewer: dict[ir.Value, ir.Value] = {}
    for node, positions in reversed(region.items()):
        inputs = list(node.inputs)
        for at in positions:
            if (value := operand(node, at)) not in fewer:
                fewer[value] = choose(value)
            inputs[at] = fewer[value]
        fewer[node.outputs[0]] = result = new.like(node, *inputs, domain=node.domain)
        result.type = node.outputs[0].type
    return result


def _with_rows(node: ir.Node, axis: int, takes_an_end: bool) -> list[int] | None:
    if not is_op(node, *_BY_ELEMENT):
        return [0] if _works_along_last_axis(node) and axis < -1 else None
    operands = [(at, value) for at, value in enumerate(node.inputs) if value]
    if len(operands) == 1:
        return [0]
    if any(rank(value) is None for _, value in operands):
        return None
    long = [(at, v) for at, v in operands if (rank(v) or 0) >= -axis and size(v, axis) != 1]
    agree = all(same_size(long[0][1], axis, value, axis) for _, value in long[1:])
    return [at for at, _ in long] if long and (agree or takes_an_end) else None


def _works_along_last_axis(node: ir.Node) -> bool:
    last = (-1, (rank(operand(node, 0)) or 0) - 1) if node.inputs and node.inputs[0] else ()
    others = [value for value in node.inputs[1:] if value]
    if not all(map(_is_stored, others)):
        return False
    if node.op_type not in _LAYERS and any(rank(value) not in (0, 1) for value in others):
        return False
    if node.domain:
        return node.domain == ORT_DOMAIN and node.op_type in _OF_ORT
    if node.op_type == "MatMul":
        return rank(operand(node, 1)) == 2
    if node.op_type in _REDUCTIONS:
        return axes(node) in [[n] for n in last] and node.attributes.get_int("keepdims", 1) == 1
    if node.op_type == "Softmax":
        return node.attributes.get_int("axis") in last
    return node.op_type in _ALONG_LAST_AXIS and node.attributes.get_int("axis", -1) in last


def _is_stored(value: ir.Value) -> bool:
    """Exporters share a weight through an Identity, or a Transpose."""
    view = produced_by(value, "Identity", "Transpose")
    return stored_tensor(operand(view, 0) if view else value) is not None
