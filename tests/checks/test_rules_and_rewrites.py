"""A rule that offers a rewrite fires on just the models that the rewrite changes."""

from itertools import product

import numpy as np
import pytest

from ortdoctor.checks.judge import judge
from tests.support import field
from tests.support.judging import file_evidence
from tests.support.models import noise, parse
from tests.support.rewriting import optimized_operators, rewrite

NUMBERS = {
    "one": 1, "two": 2, "three": 3, "half": 0.5, "minus_half": -0.5, "eps": 1e-5, "root": 2**0.5,
    "inverse": 0.5**0.5, "cubic": 0.044715, "slope": (2 / np.pi) ** 0.5,
}  # fmt: skip
SQUARES = ["Pow(c, two)", "Mul(c, c)"]
DIVISIONS = [
    "s = Sqrt(e) n = Div(c, s)",
    "s = Sqrt(e) r = Reciprocal(s) n = Mul(c, r)",
    "s = Sqrt(e) r = Div(one, s) n = Mul(r, c)",
    "r = Pow(e, minus_half) n = Mul(c, r)",
]
NORMS = [
    f"""m = ReduceMean<axes=[-1]>(x) c = Sub(x, m) q = {square} v = ReduceMean<axes=[-1]>(q)
        e = Add(v, eps) {division} g = Mul(n, gain) y = Add(g, bias)"""
    for square, division in product(SQUARES, DIVISIONS)
]
GATES = [
    "a = Div(x, root) t = Erf(a)",
    "a = Mul(x, inverse) t = Erf(a)",
    *(
        f"{cube} k = Mul(c, cubic) s = Add(x, k) a = Mul(s, slope) t = Tanh(a)"
        for cube in ("c = Pow(x, three)", "q = Mul(x, x) c = Mul(q, x)")
    ),
]
ENDINGS = ["m = Mul(x, p) y = Mul(m, half)", "h = Mul(x, half) y = Mul(h, p)"]
GELUS = [f"{gate} p = Add(t, one) {ending}" for gate, ending in product(GATES, ENDINGS)]
TURN = "Transpose<perm=[0,2,1]>"


def spelt(body, opset=17):
    numbers = {name: np.float32(value) for name, value in NUMBERS.items()}
    graph = f"g (float[1,8,16] x) => (float[1,8,16] out) {{ {body} out = Neg(y) }}"
    return parse(graph, opset=opset, gain=noise(16), bias=noise(16, seed=1), **numbers)


def offered(model, folder):
    findings = judge(file_evidence(model, folder))
    return {finding.remedy.fix for finding in findings if finding.remedy}


@pytest.mark.parametrize(
    ("fix", "body"),
    [*(("layer-norm", body) for body in NORMS), *(("gelu", body) for body in GELUS)],
)
def test_a_spelling_is_reported_and_rewritten_if_and_only_if_ort_leaves_it(tmp_path, fix, body):
    model = spelt(body)
    left = bool({"ReduceMean", "Erf", "Tanh"} & set(optimized_operators(model)))
    assert (fix in offered(model, tmp_path), rewrite(fix, model)[1] > 0) == (left, left)


@pytest.mark.parametrize(
    ("opset", "last", "left"),
    [(15, "MatMul(z, t)", False), (15, f"{TURN}(z)", True), (17, f"{TURN}(z)", False)],
)
def test_a_normalization_after_a_transpose(tmp_path, opset, last, left):
    body = NORMS[0].replace("(x", "(t").replace("y = Add", "z = Add")
    model = spelt(f"t = {TURN}(x) {body} y = {last}", opset)
    for info in (*model.graph.input, *model.graph.output):
        info.type.tensor_type.shape.dim[1].dim_value = 16
    assert ("ReduceMean" in optimized_operators(model)) == left
    assert ("layer-norm" in offered(model, tmp_path)) == left
    assert rewrite("layer-norm", model)[1] == left


PAIRS = {
    "attention": field.attention_not_fused,
    "constant-initializers": field.initializers_as_inputs,
    "dynamic-reshape": field.batch_baked_into_reshape,
    "einsum-to-matmul": field.einsum_as_matmul,
    "flush-denormals": field.denormal_weights,
    "fold-dequantize": field.weight_only_dequantize,
    "stft-to-conv": field.stft_odd_length,
    "unsigned-activations": field.qoperator_signed_activations,
    "unsigned-quantization": field.conv_integer_signed_weights,
}


@pytest.mark.parametrize("fix", PAIRS)
def test_a_rewrite_that_is_offered_removes_the_finding_that_offered_it(tmp_path, fix):
    model = PAIRS[fix]()
    assert fix in offered(model, tmp_path)
    assert fix not in offered(rewrite(fix, model)[0], tmp_path)


def test_a_normalization_without_a_bias_is_left_to_ort(tmp_path):
    model = spelt(NORMS[0].replace("g = Mul(n, gain) y = Add(g, bias)", "y = Mul(n, gain)"))
    assert "SimplifiedLayerNormalization" in optimized_operators(model)
    assert "layer-norm" not in offered(model, tmp_path)


@pytest.mark.parametrize("body", [NORMS[0], GELUS[0]])
def test_a_pattern_with_a_damaged_node_is_no_match(tmp_path, body):
    for index, outputs in product(range(len(spelt(body).graph.node) - 1), ([], [""])):
        model = spelt(body)
        model.graph.node[index].output[:] = outputs
        assert "invalid-graph" in {f.rule for f in judge(file_evidence(model, tmp_path))}
