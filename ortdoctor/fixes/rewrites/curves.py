"""Recognize an activation by what it computes, since exporters spell each one in many ways."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from ortdoctor.fixes.rewrites.matching import (
    Array,
    is_closed,
    is_float32,
    is_op,
    produced_by,
    scalar,
    stored_tensor,
)

erf = np.vectorize(math.erf, otypes=[float])

_FUNCTIONS: dict[str, Callable[..., Array]] = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Div": np.divide,
    "Pow": np.power,
    "Neg": np.negative,
    "Min": lambda *terms: np.min(np.broadcast_arrays(*terms), axis=0),
    "Max": lambda *terms: np.max(np.broadcast_arrays(*terms), axis=0),
    "Relu": lambda x: np.maximum(x, 0),
    "Clip": lambda x, low=None, high=np.inf: np.clip(x, low, high),
}
_BENDS: dict[str, Callable[..., Array]] = {"Erf": erf, "Tanh": np.tanh}
# Dense where activations bend, then far out, where a clamp could hide.
_FAR = np.logspace(1, 38, 38)
_POINTS = np.concatenate([np.linspace(-8, 8, 129), _FAR, -_FAR])
_MOST_NODES = 16


@dataclass(frozen=True)
class Spelling:
    argument: ir.Value
    result: ir.Value
    nodes: set[ir.Node]


def find_spelling(bend: ir.Node, curve: Callable[[Array], Array]) -> Spelling | None:
    """The elementwise nodes around `bend` that compute `curve`, if nothing reads between them."""
    expected = curve(_POINTS)
    for argument in filter(is_float32, _ancestors(bend)):
        for result, samples in _functions_of(argument, bend):
            # Constants are rounded to float32, and some exporters give fewer digits still.
            if np.allclose(samples, expected, rtol=1e-6, atol=1e-6):
                nodes = _nodes_between(argument, result)
                if bend in nodes and is_closed(nodes, result):
                    return Spelling(argument, result, nodes)
    return None


def _variables(node: ir.Node) -> list[ir.Value]:
    return [value for value in node.inputs if value is not None and stored_tensor(value) is None]


def _ancestors(bend: ir.Node) -> Iterator[ir.Value]:
    node: ir.Node | None = bend
    for _ in range(_MOST_NODES // 2):
        if node is None or not (variables := _variables(node)):
            return
        yield variables[0]
        node = produced_by(variables[0], *_FUNCTIONS)


def _functions_of(argument: ir.Value, bend: ir.Node) -> Iterator[tuple[ir.Value, Array]]:
    """The nearby tensors that depend on the argument alone, with their values at the points."""
    samples = {argument: _POINTS}
    reached = [argument]
    for value in reached:
        if len(value.uses()) > _MOST_NODES or len(reached) > 2 * _MOST_NODES:
            return
        for node in value.consumers():
            if not (node is bend or is_op(node, *_FUNCTIONS)) or node.outputs[0] in samples:
                continue
            given = [v for v in node.inputs if v is not None]
            terms = {v: samples[v] if v in samples else scalar(v, argument) for v in given}
            if all(term is not None for term in terms.values()):
                function, result = (_FUNCTIONS | _BENDS)[node.op_type], node.outputs[0]
                with np.errstate(all="ignore"):
                    samples[result] = function(*(v and terms[v] for v in node.inputs))
                reached.append(result)
                yield result, samples[result]


def _nodes_between(argument: ir.Value, result: ir.Value) -> set[ir.Node]:
    nodes: set[ir.Node] = set()
    pending = [result]
    while pending:
        value = pending.pop()
        if value is not argument and (node := value.producer()) and node not in nodes:
            nodes.add(node)
            pending.extend(_variables(node))
    return nodes
