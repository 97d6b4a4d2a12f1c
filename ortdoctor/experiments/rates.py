"""How fast ORT can multiply and move data on this machine."""

from statistics import median

import numpy as np
from onnx import helper, numpy_helper, parser

from ortdoctor.experiments.bench import Bench
from ortdoctor.experiments.profiles.floors import Rates
from ortdoctor.model.skeleton import Skeleton

_SIDE = 768
_WIDE_SIDE = 2896
"""A square of 32 MB."""
_UNCACHED_SIDE = 7168
"""A square of 206 MB."""


def measure_rates(bench: Bench) -> Rates:
    """A large MatMul with a pre-packed weight is as fast as ORT gets."""
    n, wide = _SIDE, _WIDE_SIDE
    ones = np.ones((n, n), np.float32)
    product = f"peak (float[{n},{n}] x) => (float[{n},{n}] y) {{y = MatMul(x, w)}}"
    # The large tensor is made in the graph, and is written once and read once.
    stream = f"""peak (float[1,{wide}] x) => (float y) {{
        a = Add(x, w)  y = ReduceMax<keepdims=0>(a) }}"""
    row = np.ones((1, wide), np.float32)
    return Rates(
        2 * n**3 / _fastest_ms(bench, product, ones, ones) / 1e6,
        2 * 4 * wide**2 / _fastest_ms(bench, stream, row, row.T) / 1e6,
    )


def measure_reading(bench: Bench) -> float:
    """The gigabytes a second at which one row is multiplied by a weight that no cache holds."""
    n = _UNCACHED_SIDE
    text = f"""peak (float[1,{n}] x) => (float[1,{n}] y) {{
        weight = ConstantOfShape<value = float[1] {{1}}>(w)  y = MatMul(x, weight) }}"""
    return 4 * n**2 / _fastest_ms(bench, text, np.ones((1, n), np.float32), np.array([n, n])) / 1e6


def _fastest_ms(bench: Bench, text: str, x: np.ndarray, weight: np.ndarray) -> float:
    graph = parser.parse_graph(text)
    graph.initializer.append(numpy_helper.from_array(weight, "w"))
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    with bench.variant().with_model(Skeleton(model, bench.worker.scratch)).open() as session:
        return median(sorted(session.time({"x": x}, seconds=0.08, at_least=5))[:3])
