"""The patterns that both `missed-fusion` and its rewrites look for."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from ortdoctor.model.graph import Graph, Node
from ortdoctor.model.spellings import Array, Prober, Spelling, erf

GELU_CUBIC = 0.044715
GELU_SLOPE = math.sqrt(2 / math.pi)
# The rows that are probed: from those that the epsilon rules to those that a clamp would cut.
_ROW_SCALES = np.logspace(-9, 9, 37)
_ANY_WIDTH = 8
_STATISTICS = ["ReduceMean", "Sub", "Pow", "ReduceMean", "Add", "Sqrt"]
_FUSED_NORMS = ([*_STATISTICS, "Div"], [*_STATISTICS, "Div", "Mul"])  # ORT joins 1 / s to its Mul.


@dataclass(eq=False)
class Match:
    core: Node
    """A node that disappears when ORT fuses the pattern."""
    nodes: list[Node]
    argument: str
    fused_by_ort: bool


@dataclass(eq=False)
class Normalization(Match):
    """`(x - mean) / sqrt(variance + epsilon) * gain + bias`, over the last axis."""

    epsilon: float
    gain: Array
    bias: Array


def find_gelu(prober: Prober, core: Node) -> Match | None:
    if core.op_type not in ("Erf", "Tanh") or core.domain:
        return None
    found = prober.curve(core, _exact_gelu if core.op_type == "Erf" else _approximate_gelu)
    if found is None:
        return None
    return Match(core, found.nodes, found.argument, _ort_fuses_gelu(prober.graph, core, found))


def _exact_gelu(x: Array) -> Array:
    return np.asarray(x / 2 * (1 + erf(x / math.sqrt(2))))


def _approximate_gelu(x: Array) -> Array:
    return np.asarray(x / 2 * (1 + np.tanh(GELU_SLOPE * (x + GELU_CUBIC * x**3))))


def _ort_fuses_gelu(graph: Graph, core: Node, found: Spelling) -> bool:
    add = _sole_reader(graph, core, "Add")
    product = add and _sole_reader(graph, add, "Mul")
    if product is None or any(map(graph.constant, product.inputs)):
        return False
    if core.op_type == "Erf":
        return graph.maker(core.input(0), "Div") is not None
    return product is found.nodes[-1] and any(node.op_type == "Pow" for node in found.nodes)


def find_clamped(function: Callable[[Array], Array], prober: Prober, core: Node) -> Match | None:
    found = core.op_type in ("Clip", "Min") and not core.domain and prober.curve(core, function)
    return Match(core, found.nodes, found.argument, False) if found else None


def hard_sigmoid(x: Array) -> Array:
    return np.clip(x / 6 + 0.5, 0, 1)


def hard_swish(x: Array) -> Array:
    return np.asarray(x * hard_sigmoid(x))


def find_normalization(
    prober: Prober, core: Node, *, with_gain: bool = True
) -> Normalization | None:
    """The longest spelling whose square root is `core`.

    Without `with_gain` it ends before any vector of weights, and is much quicker to find.
    """
    graph = prober.graph
    if core.op_type not in ("Sqrt", "Pow") or not (epsilon := _epsilon(prober, core)):
        return None
    for x in prober.arguments_of(core):
        if not any(node.op_type == "ReduceMean" for node in graph.consumers.get(x, ())):
            continue
        last = (graph.value(x).shape or (None,))[-1]
        rows = _rows(last if with_gain and isinstance(last, int) and last else _ANY_WIDTH)
        unit = (rows - rows.mean(1, keepdims=True)) / np.sqrt(rows.var(1, keepdims=True) + epsilon)
        spellings = (s for s in prober.spellings(x, core, rows) if not _clamps_after(core, s))
        fits = [(found, line) for found in spellings if (line := _fit_line(unit, found.samples))]
        if fits:
            (longest, line), fused = fits[-1], _ort_fuses_norm(graph, fits[0][0])
            return Normalization(core, longest.nodes, x, fused, epsilon, *line)
    return None


def _clamps_after(core: Node, found: Spelling) -> bool:
    """No scale of the probed rows can reach such a clamp, as the division takes the scale out."""
    later = set(core.outputs)
    for node in found.nodes:
        if not later.isdisjoint(node.inputs):
            later.update(node.outputs)
            if node.op_type in ("Clip", "Min", "Max", "Relu"):
                return True
    return False


def _epsilon(prober: Prober, root: Node) -> float:
    """What is added under the root; zero if nothing is."""
    add = prober.graph.maker(root.input(0), "Add")
    for name in add.inputs if add else ():
        data = prober.data(name) if prober.graph.value(name).element_count == 1 else None
        if data is not None and data.dtype.kind == "f":
            return float(data.item()) if 0 < data.item() < math.inf else 0.0
    return 0.0


@lru_cache(maxsize=8)
def _rows(width: int) -> Array:
    rows = np.random.default_rng(0).normal(1, size=(len(_ROW_SCALES), width))
    return np.asarray(rows * _ROW_SCALES[:, np.newaxis])


def _fit_line(unit: Array, samples: Array) -> tuple[Array, Array] | None:
    """The gain and the bias of each column, if they explain the samples."""
    if samples.shape != unit.shape or unit.shape[1] < 2 or not np.isfinite(samples).all():
        return None
    gain = ((unit - unit.mean(0)) * samples).mean(0) / unit.var(0)
    bias = (samples - gain * unit).mean(0)
    if np.abs(gain * unit + bias - samples).max() > 1e-9 * np.abs(samples).max():
        return None
    return gain.astype(np.float32), bias.astype(np.float32)


def _ort_fuses_norm(graph: Graph, found: Spelling) -> bool:
    """`found` is the shortest spelling."""
    gain = _sole_reader(graph, found.nodes[-1], "Mul")
    bias = gain and _sole_reader(graph, gain, "Add")
    # Without a bias, it fuses what follows the Sub, and only of the plainest spelling.
    fused = _FUSED_NORMS if bias else _FUSED_NORMS[:1]
    if not gain or [node.op_type for node in found.nodes] not in fused:
        return False
    # Before opset 17, ORT first pushes a Transpose through the nodes, and then meets another axis.
    turn = graph.maker(found.argument, "Transpose")
    is_pushed = turn and all(reader in found.nodes for reader in graph.readers(turn))
    return not is_pushed or graph.opsets.get("", 0) >= 17


def _sole_reader(graph: Graph, node: Node, op_type: str) -> Node | None:
    readers = graph.readers(node)
    return readers[0] if [reader.op_type for reader in readers] == [op_type] else None
