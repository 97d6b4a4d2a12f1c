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
    with_overridable,
)


def power(exponent=2.0, end="Neg(p)", rank=2):
    text = f"g(float[n, 4] x) => ({result(rank)}) {{ p = Pow(x, exponent)  y = {end} }}"
    return parse(
        text, exponent=exponent if isinstance(exponent, np.ndarray) else np.float32(exponent)
    )


@given(shape=st.sampled_from([(), (1,), (1, 1)]), dtype=st.sampled_from([np.float32, np.int64]))
def test_a_square_becomes_a_product(shape, dtype):
    assert operators(assert_rewritten("square", power(np.full(shape, 2, dtype)))) == ["Mul", "Neg"]


@pytest.mark.parametrize(
    "model",
    [
        power(3),
        power(np.float32([[[2]]]), rank=3),
        power(end="ReduceMean(p)"),
        with_overridable(power(), "exponent"),
    ],
)
def test_near_misses_are_left_alone(model):
    assert_left_alone("square", model)
