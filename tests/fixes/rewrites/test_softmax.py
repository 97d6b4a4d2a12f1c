import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.models import noise, parse
from tests.support.rewriting import assert_left_alone, assert_rewritten, declare, operators, result


def softmax(axis=1, shape=("n", 16, 4, 70), opset=13):
    text = f"g({declare('x', *shape)}) => ({result(4)}) {{ y = Softmax<axis = {axis}>(x) }}"
    return parse(text, opset=opset)


@given(
    axis=st.sampled_from([1, 2, -2, -3]), opset=st.integers(13, 21), scale=st.sampled_from([1, 500])
)
def test_an_inner_axis_is_spelt_out_without_overflow(axis, opset, scale):
    feeds = {"x": noise(2, 16, 4, 70, scale=scale)}
    rewritten = assert_rewritten("inner-softmax", softmax(axis, opset=opset), feeds=feeds)
    assert "Softmax" not in operators(rewritten)


@pytest.mark.parametrize(
    "model",
    [
        softmax(-1, (1, 4, 4, 16)),
        softmax(3, (1, 4, 4, 16)),
        softmax(opset=12),
        softmax(shape=(1, 16, 2, 2)),
        softmax(shape=(1, 500, 9, 9)),
    ],
)
def test_near_misses_are_left_alone(model):
    assert_left_alone("inner-softmax", model)
