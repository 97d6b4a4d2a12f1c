import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.models import noise, parse
from tests.support.rewriting import (
    assert_left_alone,
    assert_rewritten,
    operators,
    result,
    with_overridable,
)


def stft(length=20, step=5, arguments="window, length", onesided=1, parts=1, end="y = Neg(s)"):
    body = f"s = STFT<onesided = {onesided}>(x, step, {arguments})  {end}"
    text = f"g(float[n, 70, {parts}] x) => ({result(4)}) {{ {body} }}"
    return parse(text, step=np.int64(step), length=np.int64(length), window=noise(length))


@given(
    length=st.integers(3, 40),
    step=st.integers(1, 25),
    arguments=st.sampled_from(["window, length", "window", '"", length']),
    onesided=st.integers(0, 1),
)
def test_it_becomes_a_conv(length, step, arguments, onesided):
    model = stft(length, step, arguments, onesided)
    assert "STFT" not in operators(assert_rewritten("stft-to-conv", model, tolerance=1e-4))


def test_a_window_that_is_an_input_is_still_applied():
    model = with_overridable(stft(), "window")
    assert_rewritten("stft-to-conv", model, feeds={"window": noise(20, seed=5)})


@pytest.mark.parametrize(
    "model",
    [stft(onesided=0, parts=2), stft(end="y = Atan(s)"), with_overridable(stft(), "step")],
)
def test_near_misses_are_left_alone(model):
    assert_left_alone("stft-to-conv", model)
