"""Recognize a function by what it computes, since exporters spell each one in many ways."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ortdoctor.model.graph import Graph, Node

Array = NDArray[Any]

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
_CURVES: dict[str, Callable[..., Array]] = {"Erf": erf, "Tanh": np.tanh, "Sqrt": np.sqrt}
# Dense where activations curve, then far out, where a clamp could hide.
_FAR = np.logspace(1, 38, 38)
_CURVE_POINTS = np.concatenate([np.linspace(-8, 8, 129), _FAR, -_FAR])
_MOST_STEPS_BACK = 8
_MOST_NODES = 24

_PRECISION = {"float16": 2e-3}  # Constants are rounded, and some exporters give few digits.


class Spelling(NamedTuple):
    """Nodes that compute the last one's output from `argument` and constants alone."""

    argument: str
    nodes: list[Node]
    samples: Array
    """The result at the points that were probed."""


@dataclass(eq=False)
class Prober:
    """Evaluates the nodes around a core, such as the Erf of a GELU, at chosen points."""

    graph: Graph
    read: Callable[[str], Array | None] = lambda name: None
    """Gives a constant whose data the graph does not hold."""

    def curve(self, core: Node, function: Callable[[Array], Array]) -> Spelling | None:
        """The nodes around `core` that apply `function` to each element."""
        expected = _curve_samples(function)
        for argument in self.arguments_of(core):
            precision = _PRECISION.get(self.graph.value(argument).dtype or "", 1e-6)
            for found in self.spellings(argument, core, _CURVE_POINTS):
                if (np.abs(found.samples - expected) <= precision * (1 + np.abs(expected))).all():
                    return found
        return None

    def arguments_of(self, core: Node) -> Iterator[str]:
        """The tensors at which a function that contains this node could start, nearest first."""
        node = core if _has_one_result(core) else None
        for _ in range(_MOST_STEPS_BACK):
            if node is None or not (variables := self._variables(node)):
                return
            if (self.graph.value(variables[0]).dtype or "float").startswith("float"):
                yield variables[0]
            node = self.graph.producers.get(variables[0])
            node = node if node and _is_arithmetic(node) else None

    def spellings(self, argument: str, core: Node, points: Array) -> Iterator[Spelling]:
        """The functions of the argument that pass through `core`, and whose inside nothing reads.

        Points in one row stand for any elements. In several rows they stand for whole rows of the
        argument, so that means over the last axis, and constants along it, can take part.
        """
        samples, reached = {argument: points}, [argument]
        for name in reached:
            readers = self.graph.consumers.get(name, ())
            if max(len(readers), len(reached)) > _MOST_NODES:
                return
            for node in readers:
                if not (node is core or _is_arithmetic(node)) or node.outputs[0] in samples:
                    continue
                if (data := self._evaluate(node, argument, samples)) is None:
                    continue
                samples[node.outputs[0]] = data
                reached.append(node.outputs[0])
                nodes = self._nodes_before(reached)
                if core in nodes and self._is_closed(nodes):
                    yield Spelling(argument, nodes, data)

    def data(self, name: str) -> Array | None:
        if (value := self.graph.constant(name)) is None:
            return None
        return self.read(name) if value.data is None else np.array(value.data)

    def _evaluate(self, node: Node, argument: str, samples: dict[str, Array]) -> Array | None:
        points = samples[argument]
        if node.op_type == "ReduceMean":
            rows = samples.get(node.input(0))
            if rows is None or points.ndim == 1 or not self._is_row_mean(node, argument):
                return None
            return np.asarray(rows.mean(axis=-1, keepdims=True))
        terms: list[Array | None] = []
        for name in node.inputs:
            if not name or name in samples:
                terms.append(samples.get(name))
            elif (data := self._constant_term(name, argument, points)) is not None:
                terms.append(data)
            else:
                return None
        try:
            with np.errstate(all="ignore"):
                return np.asarray((_ARITHMETIC | _CURVES)[node.op_type](*terms))
        except (TypeError, ValueError):  # A malformed node, which ORT will refuse.
            return None

    def _is_row_mean(self, mean: Node, argument: str) -> bool:
        axes = mean.attributes.get("axes", self.data(mean.input(1)))
        last = len(self.graph.value(argument).shape or ()) - 1
        return (
            np.ravel(np.array(axes)).tolist() in ([-1], [last])
            and mean.attributes.get("keepdims") != 0
        )

    def _constant_term(self, name: str, argument: str, points: Array) -> Array | None:
        """A scalar, or a vector along the rows, whose broadcasting leaves the shape as it is."""
        value, shape = self.graph.constant(name), self.graph.value(argument).shape or ()
        if value is None or len(own := value.shape or ()) > len(shape):
            return None
        along_rows = points.ndim > 1 and own[-1:] == shape[-1:] == (points.shape[-1],)
        fits = value.element_count == 1 or (along_rows and value.element_count == own[-1])
        data = self.data(name) if fits else None
        return None if data is None or data.dtype.kind not in "fiu" else data.astype(float).ravel()

    def _variables(self, node: Node) -> list[str]:
        return [name for name in node.inputs if name and not self.graph.constant(name)]

    def _nodes_before(self, reached: list[str]) -> list[Node]:
        """Those that lead from the first of these tensors to the last, in order."""
        needed, nodes = {reached[-1]}, []
        for name in reversed(reached[1:]):
            if name in needed:
                nodes.append(self.graph.producers[name])
                needed.update(nodes[-1].inputs)
        return nodes[::-1]

    def _is_closed(self, nodes: list[Node]) -> bool:
        """Whether the last one's output is all that the rest of the model reads."""
        return all(
            name not in self.graph.outputs and all(n in nodes for n in self.graph.consumers[name])
            for name in (node.outputs[0] for node in nodes[:-1])
        )


@cache
def _curve_samples(function: Callable[[Array], Array]) -> Array:
    return function(_CURVE_POINTS)


def _is_arithmetic(node: Node) -> bool:
    is_known = node.op_type in _ARITHMETIC or node.op_type == "ReduceMean"
    return is_known and not node.domain and _has_one_result(node)


def _has_one_result(node: Node) -> bool:
    """A malformed node may have none."""
    return len(node.outputs) == 1 and bool(node.outputs[0])
