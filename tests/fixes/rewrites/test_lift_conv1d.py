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
    with_second_reader,
)


@given(
    taps=st.integers(1, 4),
    stride=st.integers(1, 3),
    dilation=st.integers(1, 2),
    group=st.sampled_from([1, 2, 4]),
    padding=st.sampled_from(["pads = [0, 0]", "pads = [2, 1]", 'auto_pad = "VALID"']),
    opset=st.integers(11, 21),
)
def test_a_conv_is_lifted_with_its_attributes(taps, stride, dilation, group, padding, opset):
    attributes = f"kernel_shape = [{taps}], strides = [{stride}], dilations = [{dilation}]"
    conv = f"y = Conv<{attributes}, group = {group}, {padding}>(x, w, b)"
    text = f"g(float[n, 4, 11] x) => ({result(3)}) {{ {conv} }}"
    model = parse(text, opset=opset, w=noise(8, 4 // group, taps), b=noise(8))
    assert operators(assert_rewritten("lift-conv1d", model))[-2:] == ["Conv", "Squeeze"]


@given(count=st.integers(17, 24), opset=st.integers(11, 21))
def test_a_wide_input_is_padded_to_a_multiple_of_four_channels(count, opset):
    text = f"g(float[n, {count}, 5] x) => ({result(3)}) {{ y = Conv(x, w) }}"
    rewritten = assert_rewritten("lift-conv1d", parse(text, opset=opset, w=noise(8, count, 3)))
    assert ("Pad" in operators(rewritten)) == (count % 4 != 0)


def residual(shift=(4, 1)):
    body = "a = Conv(x, w)  r = LeakyRelu(a)  s = Add(r, shift)  b = Conv(s, w)  y = Add(b, a)"
    text = f"g(float[n, 4, 4] x) => ({result(3)}) {{ {body} }}"
    return parse(text, w=noise(4, 4, 1), shift=noise(*shift))


@given(shift=st.sampled_from([(), (4,), (1, 4, 1), (1, 1, 4)]))
def test_a_region_stays_lifted_from_end_to_end(shift):
    assert operators(assert_rewritten("lift-conv1d", residual(shift))).count("Squeeze") == 1


@pytest.mark.parametrize(
    "model", [residual(), with_output(residual(()), "r"), with_second_reader(residual(()), "s")]
)
def test_a_region_is_left_where_a_tensor_is_needed_in_three_dimensions(model):
    assert operators(assert_rewritten("lift-conv1d", model)).count("Squeeze") == 2


def test_near_misses_are_left_alone():
    text = f"g(float[1, 4, 4, 4] x) => ({result(4)}) {{ y = Conv(x, w) }}"
    assert_left_alone("lift-conv1d", parse(text, w=noise(4, 4, 1, 1)))
    assert_left_alone("lift-conv1d", with_overridable(residual(), "w"))
