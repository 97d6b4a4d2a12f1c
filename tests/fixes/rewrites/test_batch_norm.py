import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.models import noise, parse
from tests.support.rewriting import (
    assert_left_alone,
    assert_rewritten,
    operators,
    result,
    with_output,
    with_overridable,
)


def block(steps="m = Mul(r, scale)  y = Add(m, shift)", scale=(), shift=(), opset=13):
    text = f"g(float[n, 4, 4, 4] x) => ({result(4)}) {{ h = Conv(x, w)  r = Relu(h)  {steps} }}"
    constants = {"scale": noise(*scale, seed=1), "shift": noise(*shift, seed=2)}
    return parse(text, opset=opset, w=noise(4, 4, 1, 1), **constants)


shapes = st.sampled_from([(), (1,), (4, 1, 1), (1, 4, 1, 1)])


@given(scale=shapes, shift=shapes, opset=st.integers(11, 21))
def test_a_chain_after_an_activation_becomes_one_node(scale, shift, opset):
    rewritten = assert_rewritten(
        "affine-to-batch-norm", block(scale=scale, shift=shift, opset=opset)
    )
    assert operators(rewritten) == ["Conv", "Relu", "BatchNormalization"]


def test_a_chain_is_cut_at_a_tensor_that_is_an_output():
    rewritten = assert_rewritten("affine-to-batch-norm", with_output(block(), "m"))
    assert operators(rewritten) == ["Conv", "Relu", "BatchNormalization", "Add"]


@pytest.mark.parametrize(
    "model",
    [
        block("y = Add(r, shift)", shift=(4,)),
        block("y = Add(r, x)"),
        block("y = Add(x, shift)"),
        with_overridable(block("y = Add(r, shift)"), "shift"),
    ],
)
def test_near_misses_are_left_alone(model):
    assert_left_alone("affine-to-batch-norm", model)
