import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.models import parse
from tests.support.rewriting import (
    assert_left_alone,
    assert_rewritten,
    operators,
    result,
    with_output,
    with_overridable,
    with_second_reader,
)

SPELLINGS = [
    "a = Add(x, three)  c = Clip(a, zero, six)  m = Mul(x, c)  y = Div(m, six)",
    "a = Add(three, x)  c = Clip(a, zero, six)  m = Div(c, six)  y = Mul(m, x)",
    "a = Add(x, three)  c = Clip(a, zero, six)  m = Mul(x, sixth)  y = Mul(m, c)",
    "a = Add(x, three)  r = Relu(a)  c = Min(r, six)  m = Mul(c, x)  y = Mul(m, sixth)",
    "m = Mul(x, sixth)  a = Add(m, half)  c = Clip(a, zero, one)  y = Mul(x, c)",
]
NUMBERS = {"zero": 0, "half": 0.5, "one": 1, "three": 3, "six": 6, "sixth": 1 / 6}


def swish(body=SPELLINGS[0], opset=13, **changed):
    numbers = {name: np.float32(value) for name, value in (NUMBERS | changed).items()}
    return parse(f"g(float[n, 40] x) => ({result(2)}) {{ {body} }}", opset=opset, **numbers)


@given(body=st.sampled_from(SPELLINGS), opset=st.integers(12, 21))
def test_every_spelling_becomes_hard_sigmoid_and_mul(body, opset):
    assert operators(assert_rewritten("hard-swish", swish(body, opset))) == ["HardSigmoid", "Mul"]


def test_a_gate_for_another_tensor_becomes_hard_sigmoid():
    model = swish("a = Add(x, three)  c = Clip(a, zero, six)  y = Div(c, six)")
    assert operators(assert_rewritten("hard-swish", model)) == ["HardSigmoid"]


def test_it_is_found_in_a_branch_that_reads_outer_tensors():
    body = SPELLINGS[0].replace("y =", "z =")
    model = swish(
        f"""flag = Less(zero, one)
        y = If(flag) <then_branch = yes() => ({result(2, "z")}) {{ {body} }},
                      else_branch = no() => ({result(2, "b")}) {{ b = Neg(x) }}>"""
    )
    assert b"Clip" not in assert_rewritten("hard-swish", model).SerializeToString()


@pytest.mark.parametrize(
    "model",
    [
        swish(three=3.001),
        swish(zero=-1),
        swish(three=np.full(40, 3)),
        with_output(swish(), "c"),
        with_second_reader(swish(), "a"),
        with_overridable(swish(), "three"),
    ],
)
def test_near_misses_are_left_alone(model):
    assert_left_alone("hard-swish", model)


def test_a_constant_that_adds_an_axis_is_left_alone():
    numbers = {name: np.float32(value) for name, value in NUMBERS.items()}
    text = f"g(float[8] x) => ({result(2)}) {{ {SPELLINGS[0]} }}"
    assert_left_alone("hard-swish", parse(text, **numbers | {"three": np.float32([[3]])}))
