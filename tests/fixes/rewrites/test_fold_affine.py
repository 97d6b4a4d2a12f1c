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
    rewrite,
    with_output,
    with_overridable,
    with_second_reader,
)

STEP_FORMS = [
    "Mul({x}, {c})",
    "Mul({c}, {x})",
    "Div({x}, {c})",
    "Add({c}, {x})",
    "Sub({x}, {c})",
    "Sub({c}, {x})",
]
steps = st.lists(st.tuples(st.sampled_from(STEP_FORMS), st.booleans()), min_size=1, max_size=4)


def chain(forms, source, output, channel_shape):
    """The text and constants of a chain of steps, each with a scalar or a number per channel."""
    names = [source, *(f"t{index}" for index in range(len(forms) - 1)), output]
    lines, constants = [], {}
    for index, (form, per_channel) in enumerate(forms):
        lines.append(f"{names[index + 1]} = {form.format(x=names[index], c=f'c{index}')}")
        shape = channel_shape if per_channel else ()
        constants[f"c{index}"] = np.float32(0.5 + np.abs(noise(*shape, seed=index)))
    return "  ".join(lines), constants


LAYERS = {
    "Conv<pads = [1, 1, 1, 1]>(x, w)": ((2, 4, 5, 5), (4, 4, 3, 3)),
    "Conv<group = 2>(x, w, b)": ((2, 4, 5), (4, 2, 3)),
    "ConvTranspose<strides = [2, 2]>(x, w, b)": ((2, 3, 4, 4), (3, 4, 2, 2)),
    "Gemm<transB = 1, alpha = 0.5>(x, w, b)": ((2, 6), (4, 6)),
    "Gemm(x, w)": ((2, 6), (6, 4)),
    "MatMul(x, w)": ((2, 4, 6), (6, 4)),
}


@given(layer=st.sampled_from(list(LAYERS)), forms=steps)
def test_a_chain_is_folded_into_the_layer_before(layer, forms):
    shape, weights = LAYERS[layer]
    is_matmul = layer.startswith("MatMul")
    body, constants = chain(
        [("Mul({x}, {c})", False), *forms],
        "h",
        "y",
        (4,) if is_matmul else (4, *[1] * (len(shape) - 2)),
    )
    text = f"g({declare('x', *shape)}) => ({result(len(shape))}) {{ h = {layer}  {body} }}"
    rewritten = assert_rewritten(
        "fold-affine", parse(text, w=noise(*weights), b=noise(4), **constants)
    )
    assert operators(rewritten)[1:] in ([], ["Add"] * is_matmul)


@given(forms=steps, pad=st.integers(0, 1), group=st.sampled_from([1, 2, 4]))
def test_a_chain_is_folded_into_the_conv_after_except_for_a_shift_before_padding(forms, pad, group):
    body, constants = chain([("Div({x}, {c})", True), *forms], "x", "h", (1, 4, 1, 1))
    conv = f"y = Conv<pads = [0, {pad}, 0, 0], group = {group}>(h, w)"
    text = f"g(float[n, 4, 5, 5] x) => ({result(4)}) {{ {body}  {conv} }}"
    model = parse(text, w=noise(8, 4 // group, 3, 3), **constants)
    shifts = any(form.startswith(("Add", "Sub")) for form, _ in forms)
    assert operators(assert_rewritten("fold-affine", model)) == ["BatchNormalization"] * (
        pad and shifts
    ) + ["Conv"]


def test_batch_normalization_is_folded_as_part_of_a_chain():
    body = "h = Conv(x, w)  n = BatchNormalization<epsilon = 0.1>(h, v, v, v, v)  y = Mul(n, c)"
    assert operators(assert_rewritten("fold-affine", conv(body, v=1 + noise(4) ** 2))) == ["Conv"]


def test_folding_makes_no_subnormal_weights():
    model = conv(w=np.full((4, 4, 1, 1), 2e-38, np.float32), c=np.float32(0.25))
    assert rewrite("flush-denormals", assert_rewritten("fold-affine", model))[1] == 0


def conv(body="h = Conv(x, w)  y = Mul(h, c)", **changed):
    constants = {"w": noise(4, 4, 1, 1), "c": np.float32(2)} | changed
    return parse(f"g(float[1, 4, 4, 4] x) => ({result(4)}) {{ {body} }}", **constants)


@pytest.mark.parametrize(
    "model",
    [
        conv("h = Conv(x, w)  m = Mul(h, c)  y = Add(m, w)"),
        conv(c=noise(4)),  # It follows the columns, which are as many as the channels.
        conv("h = Conv(x, w)  y = Div(c, h)"),
        conv("h = Conv(x, w)  y = Div(h, c)", c=np.float32(0)),
        with_output(conv(), "h"),
        with_second_reader(conv(), "h"),
        with_overridable(conv(), "w"),
        with_overridable(conv(), "c"),
    ],
)
def test_near_misses_are_left_alone(model):
    assert_left_alone("fold-affine", model)


@pytest.mark.parametrize(
    "model",
    [
        conv("h = Add(x, c)  y = Conv<pads = [1, 1, 1, 1]>(h, w)"),
        conv('h = Add(x, c)  y = Conv<auto_pad = "SAME_UPPER">(h, w)', w=noise(4, 4, 3, 3)),
        with_output(conv("h = Mul(x, c)  y = Conv(h, w)"), "h"),
        with_second_reader(conv("h = Mul(x, c)  y = Conv(h, w)"), "h"),
        with_second_reader(conv("h = Mul(x, c)  y = Conv(h, w)"), "w"),
    ],
)
def test_a_conv_that_cannot_take_the_chain_keeps_its_weights(model):
    rewritten = assert_rewritten("fold-affine", model)
    assert operators(rewritten)[:2] == ["BatchNormalization", "Conv"]
    assert rewritten.graph.node[1].input[1] == "w"
    assert rewrite("fold-affine", rewritten)[1] == 0
