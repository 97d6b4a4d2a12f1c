import numpy as np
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
    with_output,
    with_overridable,
    with_second_reader,
)


def lookup(steps=range(6), dtype="int32", comparison="Equal(x, steps)", opset=13, last=1):
    body = f"e = {comparison}  hot = Cast<to = 1>(e)  y = MatMul(hot, table)"
    text = f"g({declare('x', 'n', last, dtype=dtype)}) => ({result(2)}) {{ {body} }}"
    return parse(text, opset=opset, steps=np.array(steps, dtype), table=noise(6, 4))


@given(
    indices=st.lists(st.integers(-8, 8), min_size=1, max_size=8),
    dtype=st.sampled_from(["int32", "int64"]),
    comparison=st.sampled_from(["Equal(x, steps)", "Equal(steps, x)"]),
    opset=st.integers(11, 21),
)
def test_it_becomes_a_gather_also_for_indices_out_of_range(indices, dtype, comparison, opset):
    model, feeds = (
        lookup(range(6), dtype, comparison, opset),
        {"x": np.array(indices, dtype)[:, None]},
    )
    assert "MatMul" not in operators(assert_rewritten("one-hot-to-gather", model, feeds=feeds))


@pytest.mark.parametrize(
    "model",
    [
        lookup(steps=range(1, 7)),
        lookup(last=6),
        lookup(comparison="Less(x, steps)"),
        with_output(lookup(), "hot"),
        with_second_reader(lookup(), "e"),
        with_second_reader(lookup(), "table"),
        with_overridable(lookup(), "steps"),
    ],
)
def test_near_misses_are_left_alone(model):
    assert_left_alone("one-hot-to-gather", model)
