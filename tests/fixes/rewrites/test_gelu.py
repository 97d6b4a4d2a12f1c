import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ortdoctor.edit.editor import Target
from tests.support.models import parse
from tests.support.rewriting import (
    assert_left_alone,
    assert_rewritten,
    optimized_operators,
    result,
    rewrite,
    with_output,
    with_overridable,
    with_second_reader,
)

ERF = [
    "s = Mul(x, inverse)  e = Erf(s)  h = Mul(e, half)  g = Add(h, half)  y = Mul(x, g)",
    "s = Div(x, root)  e = Erf(s)  a = Add(one, e)  g = Mul(half, a)  y = Mul(g, x)",
    "s = Mul(inverse, x)  e = Erf(s)  h = Div(x, two)  g = Mul(h, e)  y = Add(h, g)",
]
TANH = [
    "a = Mul(cubic, x)  b = Mul(x, a)  c = Mul(x, b)  d = Add(x, c)  s = Mul(slope, d)"
    "  e = Tanh(s)  f = Add(one, e)  g = Mul(half, f)  y = Mul(x, g)",
]
FUSED = "s = Div(x, root)  e = Erf(s)  a = Add(e, one)  g = Mul(x, a)  y = Mul(g, half)"
NUMBERS = {
    "half": 0.5, "one": 1, "two": 2, "root": 2**0.5, "inverse": 0.5**0.5,
    "cubic": 0.044715, "slope": (2 / np.pi) ** 0.5,
}  # fmt: skip


def gelu(body=ERF[0], opset=17, **changed):
    numbers = {name: np.float32(value) for name, value in (NUMBERS | changed).items()}
    return parse(f"g(float[n, 40] x) => ({result(2)}) {{ {body} }}", opset=opset, **numbers)


@given(body=st.sampled_from(ERF + TANH), opset=st.integers(11, 21))
def test_ort_fuses_every_spelling_after_the_rewrite(body, opset):
    model = gelu(f"{body.replace('y =', 'z =')}  y = Neg(z)", opset)
    assert len(optimized_operators(model)) > 2
    rewritten = assert_rewritten("gelu", model)
    assert optimized_operators(rewritten) in (["Gelu", "Neg"], ["FastGelu", "Neg"])
    assert rewrite("gelu", rewritten)[1] == 0


def test_no_ort_only_operator_is_added_unless_the_target_has_it():
    rewritten = assert_rewritten("gelu", gelu(opset=20), target=Target())
    assert {node.domain for node in rewritten.graph.node} == {""}


@pytest.mark.parametrize(
    "model",
    [
        gelu(FUSED),
        gelu(inverse=0.7),
        gelu(TANH[0], cubic=0.045),
        with_output(gelu(), "e"),
        with_second_reader(gelu(), "g"),
        with_overridable(gelu(), "half"),
    ],
)
def test_near_misses_are_left_alone(model):
    assert_left_alone("gelu", model)
