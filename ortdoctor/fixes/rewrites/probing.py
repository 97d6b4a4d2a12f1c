"""Recognize a function by what it computes, since exporters spell each one in many ways."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from ortdoctor.fixes.rewrites.matching import (
    Array,
    axes,
    is_closed,
    is_float32,
    is_op,
    operand,
    produced_by,
    rank,
    size,
    stored_tensor,
)

erf = np.vectorize(math.erf, otypes=[float])

_ARITHMETIC: dict[str, Callable[..., Array]] = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Div": np.divide,
    "Pow": np.power,
    "Neg": np.negative,
    "Reciprocal": np.reciprocal,
    "Min": lambda *terms: np.min(np.broadcast_arrays(*terms), axis=0),
    "Max": lambda *terms: np.max(np.broadcast_arrays(*terms), axis=0),
    "Relu": lambda x: np.maximum(x, 0),
    "Clip": lambda x, low=None, high=np.inf: np.clip(x, low, high),
}
_BENDS: dict[str, Callable[..., Array]] = {"Erf": erf, "Tanh": np.tanh, "Sqrt": np.sqrt}
# Dense where activations bend, then far out, where a clamp could hide.
_FAR = np.logspace(1, 38, 38)
_CURVE_POINTS = np.concatenate([np.linspace(-8, 8, 129), _FAR, -_FAR])
_MOST_STEPS_BACK = 8
_MOST_NODES = 24


@dataclass(frozen=True)
class Spelling:
    """Nodes that compute `result` from `argument` and constants alone."""

    argument: ir.Value
    result: ir.Value
    nodes: list[ir.Node]
    samples: Array
    """The result at the points that were probed."""


def find_curve(bend: ir.Node, curve: Callable[[Array], Array]) -> Spelling | None:
    """The nodes around `bend` that apply `curve` to each element."""
    expected = curve(_CURVE_POINTS)
    for argument in arguments_of(bend):
        for found in spellings(argument, bend, _CURVE_POINTS):
            # Constants are rounded to float32, and some exporters give fewer digits still.
            if np.allclose(found.samples, expected, rtol=1e-6, atol=1e-6):
                return found
    return None


def arguments_of(bend: ir.Node) -> Iterator[ir.Value]:
    """The tensors at which a function that contains this node could start, nearest first."""
    node: ir.Node | None = bend
    for _ in range(_MOST_STEPS_BACK):
        if node is None or not (variables := _variables(node)):
            return
        if is_float32(variables[0]):
            yield variables[0]
        node = produced_by(variables[0], "ReduceMean", *_ARITHMETIC)


def spellings(argument: ir.Value, bend: ir.Node, points: Array) -> Iterator[Spelling]:
    """The functions of the argument that pass through `bend`, and whose inside nothing reads.

    Points in one row stand for any elements. In several rows they stand for whole rows of the
    argument, so that means over the last axis, and constants along it, can take part.
    """
    samples = {argument: points}
    reached = [argument]
    for value in reached:
        if len(value.uses()) > _MOST_NODES or len(reached) > _MOST_NODES:
            return
        for node in value.consumers():
            if not (node is bend or is_op(node, "ReduceMean", *_ARITHMETIC)):
                continue
            result = node.outputs[0]
            if result in samples or (data := _evaluate(node, argument, samples)) is None:
                continue
            samples[result] = data
            reached.append(result)
            nodes = _nodes_before(reached)
            if bend in nodes and is_closed(nodes, result):
                yield Spelling(argument, result, nodes, data)


def _evaluate(node: ir.Node, argument: ir.Value, samples: dict[ir.Value, Array]) -> Array | None:
    points, most_axes = samples[argument], rank(argument) or 0
    if node.op_type == "ReduceMean":
        is_per_row = axes(node) in ([-1], [most_axes - 1]) and points.ndim > 1
        if is_per_row and node.attributes.get_int("keepdims") != 0:
            return np.asarray(samples[operand(node, 0)].mean(axis=-1, keepdims=True))
        return None
    terms: list[Array | None] = []
    for value in node.inputs:
        if value is None or value in samples:
            terms.append(None if value is None else samples[value])
        elif (data := _constant_term(value, argument, points)) is not None:
            terms.append(data)
        else:
            return None
    with np.errstate(all="ignore"):
        return (_ARITHMETIC | _BENDS)[node.op_type](*terms)


def _constant_term(value: ir.Value, argument: ir.Value, points: Array) -> Array | None:
    """A scalar, or a vector along the rows, whose broadcasting leaves the shape as it is."""
    tensor = stored_tensor(value)
    if tensor is None or len(tensor.shape) > (rank(argument) or 0):
        return None
    width = size(argument, -1) if points.ndim > 1 else None
    fits = tensor.size == 1 or tensor.size == tensor.shape.numpy()[-1] == width
    return tensor.numpy().astype(float).ravel() if fits else None


def _variables(node: ir.Node) -> list[ir.Value]:
    return [value for value in node.inputs if value is not None and stored_tensor(value) is None]


def _nodes_before(reached: list[ir.Value]) -> list[ir.Node]:
    """Those that lead from the first of these tensors to the last, in order."""
    needed, nodes = {reached[-1]}, []
    for value in reversed(reached[1:]):
        if value in needed and (node := value.producer()):
            nodes.append(node)
            needed.update(_variables(node))
    return nodes[::-1]
