from collections import Counter

import numpy as np
import onnx
import onnxruntime
import pytest

from tests.support.models import noise, parse

CONSTANTS = {"one": 1, "two": 2, "half": 0.5, "eps": 1e-5, "root": 2**0.5, "inverse": 0.5**0.5}


def model_of(body):
    constants = {name: np.float32(value) for name, value in CONSTANTS.items()}
    graph = f"g (float[1,8,16] x) => (float[1,8,16] y) {{ {body} }}"
    return parse(graph, gain=noise(16), bias=noise(16, seed=1), **constants)


def layer_norm(square, divide, axis=-1):
    return f"""m = ReduceMean<axes=[{axis}]>(x) c = Sub(x, m) q = {square}
        v = ReduceMean<axes=[{axis}]>(q) e = Add(v, eps) s = Sqrt(e) {divide}
        g = Mul(n, gain) y = Add(g, bias)"""


def gelu(scale):
    return f"a = {scale} e = Erf(a) p = Add(e, one) m = Mul(x, p) y = Mul(m, half)"


@pytest.mark.parametrize(
    "body",
    [
        layer_norm("Pow(c, two)", "n = Div(c, s)"),
        layer_norm("Mul(c, c)", "n = Div(c, s)"),
        layer_norm("Pow(c, two)", "r = Reciprocal(s) n = Mul(c, r)"),
        layer_norm("Pow(c, two)", "r = Div(one, s) n = Mul(c, r)"),
        gelu("Div(x, root)"),
        gelu("Mul(x, inverse)"),
    ],
    ids=["pow", "mul", "reciprocal", "one-over", "gelu-div", "gelu-mul"],
)
def test_the_file_alone_tells_what_ort_will_not_fuse(findings, tmp_path, body):
    model, options = model_of(body), onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.optimized_model_filepath = str(tmp_path / "optimized.onnx")
    onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    left = Counter(node.op_type for node in onnx.load(options.optimized_model_filepath).graph.node)
    assert len(findings("missed-fusion", model)) == left["Sqrt"] + left["Erf"]


@pytest.mark.parametrize(
    "body",
    [layer_norm("Mul(c, c)", "n = Div(c, s)", axis=1), gelu("Mul(x, two)")],
    ids=["another-axis", "another-curve"],
)
def test_a_lookalike_has_no_fusion_to_miss(findings, body):
    assert not findings("missed-fusion", model_of(body))
