import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.models import noise, parse
from tests.support.rewriting import (
    assert_left_alone,
    assert_rewritten,
    integers,
    result,
    rewrite,
    run,
    with_overridable,
    with_second_reader,
)


def classifier(shape=(1, 24), batch="batch", end="y = MatMul(r, w)", rank=2):
    text = f"g(float[{batch}, 2, 3, 4] x) => ({result(rank)}) {{ r = Reshape(x, shape)  {end} }}"
    return parse(text, shape=integers(*shape), w=noise(24, 6), again=integers(shape[0], 2, 3))


@given(
    traced=st.integers(1, 3),
    width=st.sampled_from([24, -1]),
    batch=st.integers(1, 5),
    reshapes_again=st.booleans(),
)
def test_each_row_of_any_batch_gets_the_result_that_it_got_in_the_traced_one(
    traced, width, batch, reshapes_again
):
    end = (
        "m = MatMul(r, w)  h = Relu(m)  y = Reshape(h, again)"
        if reshapes_again
        else "y = MatMul(r, w)"
    )
    model = classifier((traced, width), end=end, rank=2 + reshapes_again)
    rewritten, count = rewrite("dynamic-reshape", model)
    assert count == 1 + reshapes_again
    x = noise(batch, 2, 3, 4)
    expected = [run(model, {"x": np.stack([row] * traced)})["y"][0] for row in x]
    np.testing.assert_allclose(run(rewritten, {"x": x}, optimize=True)["y"], expected, atol=1e-5)


def test_another_reader_of_the_constant_keeps_it():
    model = with_second_reader(classifier(), "shape")
    assert_rewritten("dynamic-reshape", model, feeds={"x": noise(1, 2, 3, 4)})


@pytest.mark.parametrize(
    "model",
    [
        classifier(batch=1),
        classifier((0, 24)),
        classifier((1, -1), end="y = Relu(r)"),  # It runs at any batch, so it may be meant.
        classifier((2, 1, 12), end="y = Relu(r)", rank=3),  # The batch may be the second axis.
        with_overridable(classifier(), "shape"),
    ],
)
def test_near_misses_are_left_alone(model):
    assert_left_alone("dynamic-reshape", model)
