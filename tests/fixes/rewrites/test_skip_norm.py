import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.models import noise, parse
from tests.support.rewriting import (
    assert_left_alone,
    assert_rewritten,
    declare,
    optimized_operators,
    result,
)


def block(other=(2, 3, 8), last="LayerNormalization(s, gain, gain)"):
    inputs = f"float[2, 3, 8] x, {declare('z', *other)}"
    body = f"s = Add(x, z)  n = {last}  y = Relu(n)"
    return parse(f"g({inputs}) => ({result(3)}) {{ {body} }}", gain=noise(8))


@given(other=st.sampled_from([(2, 3, 8), (1, 3, 8), (2, 1, 8)]))
def test_ort_leaves_the_sum_apart(other):
    rewritten = assert_rewritten("split-skip-norm", block(other))
    assert optimized_operators(rewritten) == ["Sum", "LayerNormalization", "Relu"]


@pytest.mark.parametrize("model", [block(other=(8,)), block(last="Tanh(s)")])
def test_near_misses_are_left_alone(model):
    assert_left_alone("split-skip-norm", model)
