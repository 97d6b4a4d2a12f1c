import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.models import noise, parse
from tests.support.rewriting import (
    assert_left_alone,
    assert_rewritten,
    declare,
    operators,
    result,
    with_overridable,
    with_second_reader,
)


def conv(kernel=(5,), space=("length",), attributes="group = 1", width=176, opset=13):
    x, y = declare("x", "n", width, *space), result(2 + len(space))
    text = f"g({x}) => ({y}) {{ y = Conv<{attributes}>(x, w, b) }}"
    return parse(text, opset=opset, w=noise(width, width, *kernel), b=noise(width, scale=50))


pads = st.integers(0, 2)


@given(
    taps=st.integers(5, 11),
    left=pads,
    right=pads,
    length=st.integers(11, 18),
    is_column=st.booleans(),
)
def test_a_long_kernel_works_at_every_length(taps, left, right, length, is_column):
    column = (1,) * is_column
    padding = [left, 0, right, 0] if is_column else [left, right]
    model = conv((taps, *column), ("length", *column), f"pads = {padding}")
    rewritten = assert_rewritten("winograd", model, feeds={"x": noise(2, 176, length, *column)})
    assert "MatMul" in operators(rewritten)


@given(
    padding=st.lists(st.integers(0, 1), min_size=4, max_size=4),
    width=st.integers(3, 9),
    opset=st.integers(11, 21),
)
def test_a_3x3_kernel_works_at_every_size(padding, width, opset):
    model = conv((3, 3), ("rows", "columns"), f"pads = {padding}", width=96, opset=opset)
    assert_rewritten("winograd", model, feeds={"x": noise(2, 96, 4, width)})


@pytest.mark.parametrize(
    "model",
    [
        conv(width=32),
        conv(attributes="pads = [2, 3]"),
        conv(space=(8,)),
        conv((3,), width=320),
        conv(attributes="strides = [2]"),
        conv(attributes="dilations = [2]"),
        conv(attributes='auto_pad = "SAME_UPPER"'),
        conv((5, 1), ("rows", "columns")),
        with_second_reader(conv(), "w"),
        with_overridable(conv(), "w"),
    ],
)
def test_near_misses_are_left_alone(model):
    assert_left_alone("winograd", model)
