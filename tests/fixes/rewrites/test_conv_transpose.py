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
    with_second_reader,
)


def upsampler(taps=4, attributes="strides = [2]", opset=13, inputs="x, w, b"):
    text = f"g(float[n, 4, 7] x) => ({result(3)}) {{ y = ConvTranspose<{attributes}>({inputs}) }}"
    return parse(text, opset=opset, w=noise(4, 3, taps), b=noise(3))


@given(
    taps=st.integers(1, 9),
    stride=st.integers(2, 4),
    pads=st.tuples(st.integers(0, 3), st.integers(1, 3)),
    extra=st.integers(0, 1),
    opset=st.integers(11, 21),
    inputs=st.sampled_from(["x, w", "x, w, b"]),
)
def test_it_becomes_a_conv(taps, stride, pads, extra, opset, inputs):
    attributes = f"strides = [{stride}], pads = {list(pads)}, output_padding = [{extra}]"
    rewritten = assert_rewritten("conv-transpose", upsampler(taps, attributes, opset, inputs))
    assert "ConvTranspose" not in operators(rewritten)


@pytest.mark.parametrize(
    "model",
    [
        upsampler(attributes="strides = [1]"),
        upsampler(attributes="strides = [2], dilations = [2]"),
        upsampler(attributes="strides = [2], group = 2", inputs="x, w"),
        upsampler(attributes="strides = [2], output_padding = [1]"),
        upsampler(attributes="strides = [2], output_shape = [14]"),
        upsampler(attributes='strides = [2], auto_pad = "SAME_UPPER"'),
        with_second_reader(upsampler(), "w"),
        with_overridable(upsampler(), "b"),
    ],
)
def test_near_misses_are_left_alone(model):
    assert_left_alone("conv-transpose", model)
