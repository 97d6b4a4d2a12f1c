"""Newer operators, written with older ones.

ONNX defines most of them as functions, and those bodies are inlined instead. These have no body,
a faulty one, or one that ONNX Runtime would not fuse back into a single kernel.
"""

import math
from typing import NamedTuple

import onnx_ir as ir

from ortdoctor.edit.opset.node_edit import Blocked, NodeEdit, OpsetAdapters
from ortdoctor.edit.queries import size

_HALVES = (ir.DataType.FLOAT16, ir.DataType.BFLOAT16)


def _mean(edit: NodeEdit, value: ir.Value, axes: list[int]) -> ir.Value:
    if edit.opset >= 18:
        return edit.op("ReduceMean", value, edit.constant(axes))
    return edit.op("ReduceMean", value, axes=axes)


class _Normalized(NamedTuple):
    result: ir.Value
    mean: ir.Value | None
    deviation: ir.Value


def _normalized(
    edit: NodeEdit, value: ir.Value, axes: list[int], *, centre: bool = True
) -> _Normalized:
    widen = edit.dtype() in _HALVES and edit.attribute("stash_type", 1) == ir.DataType.FLOAT
    dtype = ir.DataType.FLOAT if widen else edit.dtype()
    if widen:
        value = edit.op("Cast", value, to=dtype)
    if mean := _mean(edit, value, axes) if centre else None:
        value = edit.op("Sub", value, mean)
    variance = _mean(edit, edit.op("Pow", value, edit.constant(2, dtype)), axes)
    epsilon = edit.constant(edit.attribute("epsilon", 1e-5), dtype)
    deviation = edit.op("Sqrt", edit.op("Add", variance, epsilon))
    value = edit.op("Div", value, deviation)
    return _Normalized(edit.op("Cast", value, to=edit.dtype()) if widen else value, mean, deviation)


def _layer_norm(edit: NodeEdit) -> None:
    axis = edit.attribute("axis", -1)
    axes = list(range(axis if axis < 0 else axis - edit.rank(), 0))
    centre = edit.node.op_type == "LayerNormalization"
    result, mean, deviation = _normalized(edit, edit.operand(0), axes, centre=centre)
    if edit.dtype(1) != edit.dtype():
        result = edit.op("Cast", result, to=edit.dtype(1))
    result = edit.op("Mul", result, edit.input(1))
    if bias := edit.input(2):
        result = edit.op("Add", result, bias)
    stash_type = edit.attribute("stash_type", ir.DataType.FLOAT)
    if edit.uses_output(1):
        edit.replace_output(1, edit.op("Cast", mean, to=stash_type))
    if edit.uses_output(2):
        edit.replace_output(2, edit.op("Cast", edit.op("Reciprocal", deviation), to=stash_type))
    edit.replace(result)


def _group_norm(edit: NodeEdit) -> None:
    """Opset 21 scales each channel, where the deprecated opset 18 scales each group."""
    groups, x = edit.attribute("num_groups"), edit.operand(0)
    grouped = _normalized(edit, edit.op("Reshape", x, edit.constant([0, groups, -1])), [-1]).result
    if edit.opset == 20:
        grouped = edit.op("Reshape", grouped, edit.op("Shape", x))
        grouped = edit.op("Reshape", grouped, edit.constant([0, 0, -1]))
    scale, bias = (edit.op("Reshape", edit.input(i), edit.constant([-1, 1])) for i in (1, 2))
    result = edit.op("Add", edit.op("Mul", grouped, scale), bias)
    edit.replace(edit.op("Reshape", result, edit.op("Shape", x)))


def _gelu(edit: NodeEdit) -> None:
    def number(value: float) -> ir.Value:
        return edit.constant(value, edit.dtype())

    x = edit.operand(0)
    if edit.attribute("approximate") == "tanh":
        cubic = edit.op("Mul", edit.op("Pow", x, number(3)), number(0.044715))
        inner = edit.op("Mul", edit.op("Add", x, cubic), number(math.sqrt(2 / math.pi)))
        gate = edit.op("Tanh", inner)
    else:
        gate = edit.op("Erf", edit.op("Div", x, number(math.sqrt(2))))
    half = edit.op("Mul", x, number(0.5))
    edit.replace(edit.op("Mul", half, edit.op("Add", gate, number(1))))


def _trilu(edit: NodeEdit) -> None:
    x, shape = edit.operand(0), edit.op("Shape", edit.input(0))

    def indices(axis: int) -> ir.Value:
        length = edit.op("Gather", shape, edit.constant(axis))
        return edit.op("Range", edit.constant(0), length, edit.constant(1))

    diagonals = edit.op("Sub", indices(-1), edit.op("Unsqueeze", indices(-2), edit.constant([1])))
    relation = "GreaterOrEqual" if edit.attribute("upper", 1) else "LessOrEqual"
    kept = edit.op(relation, diagonals, edit.input(1) or edit.constant(0))
    if edit.dtype() == ir.DataType.BOOL:  # ORT has no Where for booleans.
        edit.replace(edit.op("And", kept, x))
    else:
        edit.replace(edit.op("Where", kept, x, edit.constant(0, edit.dtype())))


def _affine_grid(edit: NodeEdit) -> None:
    """ONNX's body fails on a batch of one."""
    theta, sizes, dtype = edit.operand(0), edit.operand(1), edit.dtype()
    if (count := size(theta, 1) or (size(sizes, 0) or 2) - 2) == 0:
        raise Blocked("has an unknown number of axes")
    one, two = edit.constant(1, dtype), edit.constant(2, dtype)

    def column(position: int) -> ir.Value:
        values = edit.op("Gather", theta, edit.constant(position), axis=2)
        return edit.op("Unsqueeze", values, edit.constant(range(1, count + 1)))

    grid = column(count)
    for position in range(count):  # From the last axis to the first.
        length = edit.op("Gather", sizes, edit.constant(count + 1 - position))
        steps = edit.op("Range", edit.constant(0), length, edit.constant(1))
        steps, length = (edit.op("Cast", value, to=dtype) for value in (steps, length))
        last = edit.op("Sub", length, one)
        if edit.attribute("align_corners"):  # ORT puts a single point at 1.
            to_end = edit.op("Mul", edit.op("Sub", last, steps), two)
            places = edit.op("Sub", one, edit.op("Div", to_end, edit.op("Max", last, one)))
        else:
            places = edit.op("Div", edit.op("Sub", edit.op("Mul", steps, two), last), length)
        places = edit.op("Unsqueeze", places, edit.constant(range(1, position + 2)))
        grid = edit.op("Add", grid, edit.op("Mul", places, column(position)))
    edit.replace(grid)


def _cast_like(edit: NodeEdit) -> None:
    edit.replace(edit.op("Cast", edit.input(0), to=edit.dtype(1)))


SPELT_OUT: OpsetAdapters = {
    ("Trilu", 14): _trilu,
    ("CastLike", 15): _cast_like,
    ("LayerNormalization", 17): _layer_norm,
    ("GroupNormalization", 18): _group_norm,
    ("AffineGrid", 20): _affine_grid,
    ("Gelu", 20): _gelu,
    ("GroupNormalization", 21): _group_norm,
    ("RMSNormalization", 23): _layer_norm,
}
