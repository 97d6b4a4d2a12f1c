"""Tiny models whose placement the real providers have confirmed, and a way to review any model."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ortdoctor.model.file import open_model
from ortdoctor.placement.assessment import assess_placement, basic_graph
from tests.support.judging import file_evidence
from tests.support.models import noise, parse


def reviewed(proto, folder, worker, *, ort="1.32.0", providers=()):
    evidence = file_evidence(proto, folder, ort=ort, providers=providers)
    file = open_model(folder / "model.onnx")
    found = assess_placement(
        file,
        evidence.model,
        evidence.options,
        ort,
        worker=worker,
        basic=basic_graph(file, worker, providers),
        input_shapes=evidence.measurements.scenarios[0].shapes,
    )
    fields = ("placement", "optimized", "load_failure", "missing_kernels")
    return replace(evidence, **{name: getattr(found, name) for name in fields})


_CONSTANTS = {
    "kernel": noise(4, 4, 3, 3),
    "row": noise(4),
    "hundred": noise(100),
    "too_many": noise(101),
    "lstm_weights": noise(1, 16, 4),
    "gru_weights": noise(1, 12, 4),
    "int8_weights": np.ones((4, 4), np.int8),
    "scales": np.array([1, 1, 2, 2], np.float32),
    "half": np.float32(0.5),
    "nine": np.int64(9),
    "first": np.array([0]),
    "second": np.array([1]),
}


def tiny(body, *, x="float[N,4]", y="float", opset=17):
    """A model from x to y. The body can use the constants above."""
    constants = {name: value for name, value in _CONSTANTS.items() if name in body}
    model = parse(f"g({x} x) => ({y} y) {{ {body} }}", opset=opset, ir_version=9, **constants)
    model.graph.output[0].type.tensor_type.ClearField("shape")
    return model


IMAGE, SEQUENCE, HALVES = "float[N,4,8,8]", "float[N,1,4]", "float16[N,4]"
QUANTIZED = """a = Neg(x)  q, scale, zero = DynamicQuantizeLinear(a)
    m = MatMulInteger(q, int8_weights, zero)  f = Cast<to=1>(m)  y = Mul(f, scale)"""
BRANCH = """m = ReduceMax<keepdims=0>(x)  c = Greater(m, half)  y = If(c) <
    then_branch = t() => (float[?,?] p) { p = Sigmoid(x) },
    else_branch = e() => (float[?,?] q) { q = Tanh(x) }>"""
_SHARED_CONSTANT = """y = Loop(nine, "", x) <body = b(int64 i, bool c, float[?,?] v)
    => (bool d, float[?,?] w) { d = Identity(c)  s = Shape(v)  n = Gather(s, first)
    f = Cast<to=1>(n)  r = Gather(v, first)  u = Mul(r, f)  w = Add(v, u) }>"""


class Case(NamedTuple):
    model: object
    reasons: list[tuple[str, str]]
    """Each CPU node's operator and reason, sorted."""
    memcpy_count: int


SIZES = "shape-arithmetic"
CUDA_CASES = {
    "all on the GPU": Case(tiny("y = Tanh(x)"), [], 0),
    "no kernel": Case(tiny("a = Neg(x) b = Atan(a) y = Tanh(b)"), [("Atan", "no-kernel")], 2),
    "an input on both sides": Case(tiny("a = Atan(x) y = Add(a, x)"), [("Atan", "no-kernel")], 2),
    "folded before placement": Case(tiny("a = Atan(row) y = Add(a, x)"), [], 0),
    "no kernel for the type": Case(
        tiny(QUANTIZED), [("DynamicQuantizeLinear", "no-kernel"), ("MatMulInteger", "type")], 3
    ),
    "uneven pads": Case(
        tiny("y = ConvTranspose<pads=[0,0,1,1]>(x, kernel)", x=IMAGE),
        [("ConvTranspose", "attribute")],
        0,
    ),
    "even pads": Case(tiny("y = ConvTranspose<pads=[1,1,1,1]>(x, kernel)", x=IMAGE), [], 0),
    "a default GRU": Case(
        tiny("y = GRU<hidden_size=4>(x, gru_weights, gru_weights)", x=SEQUENCE),
        [("GRU", "attribute")],
        0,
    ),
    "a default LSTM": Case(
        tiny("y = LSTM<hidden_size=4>(x, lstm_weights, lstm_weights)", x=SEQUENCE), [], 0
    ),
    "a clipped LSTM": Case(
        tiny("y = LSTM<hidden_size=4, clip=1.0>(x, lstm_weights, lstm_weights)", x=SEQUENCE),
        [("LSTM", "attribute")],
        0,
    ),
    "the last maximum": Case(
        tiny("y = ArgMax<select_last_index=1>(x)", y="int64"), [("ArgMax", "attribute")], 0
    ),
    "sizes for a host input": Case(
        tiny("s = Shape(x) t = Mul(s, s) y = Expand(half, t)"), [("Mul", SIZES)], 0
    ),
    "a small constant": Case(tiny("s = Shape(x) y = Gather(hundred, s)"), [("Gather", SIZES)], 0),
    "a large constant": Case(tiny("s = Shape(x) y = Gather(too_many, s)"), [], 1),
    "an omitted input": Case(tiny('s = Shape(x) y = Clip(s, "", nine)', y="int64"), [], 1),
    "real work dragged by a size": Case(
        tiny("s = Size(x) n = Cast<to=1>(s) d = Div(x, n) y = Tanh(d)"),
        [("Cast", SIZES), ("Div", "dragged"), ("Tanh", "dragged")],
        1,
    ),
    "a condition from the GPU": Case(tiny(BRANCH), [], 1),
    "an outer constant on both sides": Case(
        tiny(_SHARED_CONSTANT), [("Cast", SIZES), ("Gather", SIZES)], 2
    ),
    "an expanded function": Case(tiny("y = Mish(x)", opset=18), [], 0),
    "a function with a CPU kernel": Case(tiny("y = Celu(x)"), [("Celu", "no-kernel")], 0),
    "float16 on the GPU": Case(
        tiny("h = Cast<to=10>(x) a = Softmax(h) b = Tanh(a) y = Cast<to=1>(b)"), [], 0
    ),
    "float16 sizes stay on the GPU": Case(
        tiny("s = Shape(x) h = Cast<to=10>(s) y = Sqrt(h)", y="float16"), [("Cast", SIZES)], 1
    ),
    "float16 without a kernel": Case(
        tiny("a = Neg(x) b = Atan(a) c = Acos(b) y = Tanh(c)", x=HALVES, y="float16"),
        [("Acos", "no-kernel"), ("Atan", "no-kernel"), ("Cast", "dragged"), ("Cast", "dragged")],
        2,
    ),
}

DIRECTML_CASES = {
    "Conv at opset 21": Case(tiny("y = Conv(x, kernel)", x=IMAGE, opset=21), [], 0),
    "Conv at opset 22": Case(
        tiny("y = Conv(x, kernel)", x=IMAGE, opset=22), [("Conv", "opset")], 0
    ),
    "float64": Case(tiny("y = Add(x, x)", x="double[N]", y="double"), [("Add", "type")], 0),
    "linear Resize": Case(tiny('y = Resize<mode="linear">(x, "", scales)', x=IMAGE), [], 0),
    "cubic Resize": Case(
        tiny('y = Resize<mode="cubic">(x, "", scales)', x=IMAGE), [("Resize", "attribute")], 0
    ),
    "Einsum of three": Case(
        tiny('y = Einsum<equation="ab,ab,ab->ab">(x, x, x)'), [("Einsum", "attribute")], 0
    ),
    "the mean as an output": Case(
        tiny("n, mean = LayerNormalization(x, row) y = Add(n, mean)"),
        [("LayerNormalization", "attribute")],
        2,
    ),
    "Gelu stays whole": Case(tiny("y = Gelu(x)", opset=20), [("Gelu", "no-kernel")], 0),
    "an expanded function": Case(tiny("y = HardSwish(x)"), [], 0),
    "a shape from the GPU": Case(tiny("s = Abs(x) y = Expand(half, s)", x="int64[N]"), [], 1),
}

_VOLUME = "float[1,2,4,4,4]"
_CONSTANTS |= {
    "cube": noise(2, 2, 2, 2, 2),
    "grouped": noise(2, 1, 2, 2, 2),
    "shrink": np.array([1, 1, 0.5, 0.5], np.float32),
    "one_row": np.ones((1, 4), np.float16),
    "corner": np.array([[0]]),
}
# WebGPU takes each of these, and then fails on it.
FAILS_ON_WEBGPU = {
    "antialias": tiny('y = Resize<mode="linear", antialias=1>(x, "", shrink)', x=IMAGE, opset=18),
    "three spatial axes": tiny("y = ConvTranspose(x, cube)", x=_VOLUME),
    "group": tiny("y = Conv<group=2>(x, grouped)", x=_VOLUME),
    "indices": tiny("v, y = MaxPool<kernel_shape=[2,2]>(x)", x=IMAGE, y="int64"),
    "storage_order": tiny("y = MaxPool<kernel_shape=[2,2], storage_order=1>(x)", x=IMAGE),
    "activations": tiny(
        'y = GRU<hidden_size=4, activations=["Sigmoid","Softsign"]>(x, gru_weights, gru_weights)',
        x=SEQUENCE,
    ),
    "reduction": tiny('y = ScatterND<reduction="add">(x, corner, one_row)', x=HALVES, y="float16"),
}
RUNS_ON_WEBGPU = [
    tiny('y = Resize<mode="linear">(x, "", shrink)', x=IMAGE, opset=18),
    tiny("y = Conv(x, cube)", x=_VOLUME),
    tiny("y = MaxPool<kernel_shape=[2,2]>(x)", x=IMAGE),
]


def reflecting(count, *, x="float[1,4,8,8]"):
    """A stack of convolutions, each behind a Pad that CoreML declined until ORT 1.26."""
    layers = (
        f'[pad{n}] p{n} = Pad<mode="reflect">(t{n}, pads)  [conv{n}] t{n + 1} = Conv(p{n}, kernel)'
        for n in range(count)
    )
    body = f"t0 = Relu(x) {' '.join(layers)} y = Tanh(t{count})"
    pads = np.array([0, 0, 1, 1, 0, 0, 1, 1])
    return parse(
        f"g({x} x) => ({x} y) {{ {body} }}", pads=pads, kernel=noise(4, 4, 3, 3, scale=0.2)
    )


TAKES_SIZES_APART = """c = Conv(x, kernel)  r = Relu(c)  s = Shape(r)  [batch] n = Gather(s, first)
    end = Constant<value_ints=[9]>()  [rest] t = Slice(s, second, end, first)
    u = Concat<axis=0>(t, n)  y = Expand(half, u)"""
