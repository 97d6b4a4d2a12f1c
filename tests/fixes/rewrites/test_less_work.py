import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.models import noise, parse
from tests.support.rewriting import (
    assert_left_alone,
    assert_rewritten,
    integers,
    operators,
    optimized_operators,
    run,
    with_output,
)

CHOICES = [
    "Gather<axis=1>(n, first)",
    "Gather<axis=-2>(n, last)",
    "Slice(n, zero, two, one)",
    "Slice(n, last, far, one)",
]


def block(choice, middle="t = Tanh(a)"):
    rest = "k" if "first" in choice else "k,8"
    text = f"""g (float[b,s,8] x, float[b,r,8] skip) => (float[b,{rest}] y) {{
        m = MatMul(x, w)  a = Add(m, bias)  {middle}  u = Add(t, skip)
        n = LayerNormalization(u, bias)  y = {choice} }}"""
    numbers = {"zero": 0, "one": 1, "two": 2, "last": -1, "far": 2**62}
    bounds = {name: integers(number) for name, number in numbers.items()}
    return parse(text, w=noise(8, 8), bias=noise(8), first=np.int64(0), **bounds)


@given(st.sampled_from(CHOICES), st.sampled_from([(5, 5), (5, 1), (1, 5), (1, 1)]))
def test_only_the_chosen_rows_are_computed_even_where_an_operand_broadcasts(choice, lengths):
    feeds = {"x": noise(2, lengths[0], 8), "skip": noise(2, lengths[1], 8, seed=1)}
    result = assert_rewritten("fewer-rows", block(choice), feeds=feeds)
    assert operators(result)[0] in ("Gather", "Slice")


@pytest.mark.parametrize(
    "model",
    [
        block("Gather<axis=1>(n, two)"),
        block("Gather<axis=2>(n, first)"),
        block(CHOICES[0], "t = Softmax<axis=1>(a)"),
        with_output(block(CHOICES[0]), "a"),
    ],
)
def test_rows_that_mix_or_are_read_whole_stay(model):
    assert_left_alone("fewer-rows", model)


def resized_table(axis):
    text = """g (float[b,16,64] x) => (float[b,16,64] y) {
        s = Shape(x)  n = Gather(s, axis)  sizes = Concat<axis=0>(one, n, width)
        r = Resize<mode="linear">(table, "", "", sizes)  y = Add(x, r) }"""
    numbers = {"axis": integers(axis), "one": integers(1), "width": integers(64)}
    return parse(text, table=noise(1, 100, 64), **numbers)


def test_a_table_is_resized_once_where_its_size_is_fixed():
    assert "Resize" in optimized_operators(resized_table(1))
    assert optimized_operators(assert_rewritten("known-sizes", resized_table(1))) == ["Add"]
    assert_left_alone("known-sizes", resized_table(0))


@given(
    st.sampled_from([(1,), (3,), (4,), (3, 2)]),
    st.integers(1, 2),
    st.integers(1, 2),
    st.integers(0, 2),
)
def test_conv_integer_as_a_product_is_exact_and_cannot_saturate(kernel, stride, dilation, pad):
    count = len(kernel)
    weights = np.clip(noise(16, 32, *kernel, scale=12) + 64, 0, 127).astype(np.uint8)
    weights[0, :2, 0] = 190  # This pair would saturate.
    axes = ",".join("hw"[:count])
    attributes = f"strides={[stride] * count}, dilations={[dilation] * count}"
    text = f"""g (uint8[n,32,{axes}] x, uint8 z) => (int32[n,16,{axes.upper()}] y) {{
        y = ConvInteger<{attributes}, pads={[pad] * count + [1] * count}>(x, w, z, wz) }}"""
    model = parse(text, w=weights, wz=np.uint8(64))
    x = np.random.default_rng(0).choice(np.uint8([3, 255]), (2, 32, *[9] * count))
    feeds = {"x": x, "z": np.array(7, np.uint8)}
    result = assert_rewritten("conv-integer-to-matmul", model, feeds=feeds)
    assert "ConvInteger" not in operators(result)
    assert (run(result, feeds, optimize=True)["y"] == run(model, feeds)["y"]).all()


def test_weights_that_int8_cannot_hold_stay_in_conv_integer():
    text = "g (uint8[n,16,t] x) => (int32[n,16,t] y) { y = ConvInteger(x, w) }"
    assert_left_alone("conv-integer-to-matmul", parse(text, w=np.full((16, 16, 1), 200, np.uint8)))


def test_the_last_token_alone_reaches_the_vocabulary(fix):
    text = """g (int64[batch,tokens] ids) => (float[batch,tokens,50] logits) {
        e = Gather(table, ids)  c = CumSum(e, axis)  t = Tanh(c)  logits = MatMul(t, w) }"""
    model = parse(text, table=noise(50, 8), w=noise(8, 50), axis=np.int64(1))
    outcome, result = fix(model, last_token=True, rewrites=False)
    assert outcome.proof.verdict == "equal"
    assert operators(result) == ["Gather", "CumSum", "Slice", "Tanh", "MatMul"]
    feeds = {"ids": np.arange(14).reshape(2, 7)}
    expected = run(model, feeds)["logits"][:, -1:]
    np.testing.assert_allclose(run(result, feeds)["logits"], expected, atol=1e-5, strict=True)
