import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.models import noise, parse
from tests.support.rewriting import (
    assert_left_alone,
    assert_rewritten,
    noise_for,
    result,
    run,
    with_output,
    with_overridable,
    with_second_reader,
)


def block(count=6, middle="Sigmoid(d)", last="Conv(m, out)"):
    body = f"""h = Conv(x, first, bias)
        b = BatchNormalization<epsilon = 0.0>(h, bias, bias, bias, variance)
        d = Conv<group = {count}, pads = [1, 1, 1, 1]>(b, depthwise)
        s = {middle}  p = GlobalAveragePool(s)  m = Mul(s, p)  y = {last}"""
    return parse(
        f"g(float[n, 3, 5, 5] x) => ({result(4)}) {{ {body} }}",
        first=noise(count, 3, 1, 1),
        bias=noise(count),
        variance=1 + noise(count) ** 2,
        depthwise=noise(count, 1, 3, 3),
        shift=noise(count, 1, 1),
        row=noise(5),
        out=noise(16, count, 1, 1),
    )


@given(
    count=st.integers(2, 40).filter(lambda count: count % 16),
    middle=st.sampled_from(["Sigmoid(d)", "Add(d, shift)", "Mul(row, d)", "Add(d, b)"]),
)
def test_a_region_between_convs_gets_whole_blocks(count, middle):
    rewritten = assert_rewritten("pad-channels", block(count, middle))
    [pooled] = [
        node.output[0] for node in rewritten.graph.node if node.op_type == "GlobalAveragePool"
    ]
    assert run(rewritten, noise_for(rewritten), also=[pooled])[pooled].shape[1] % 16 == 0


@pytest.mark.parametrize(
    "model",
    [
        block(count=32),
        block(middle="Softmax<axis = 1>(d)"),
        block(count=3, middle="Add(d, x)"),
        block(last="Relu(m)"),
        with_output(block(), "d"),
        with_second_reader(block(), "p"),
        with_second_reader(block(), "out"),
        with_overridable(block(), "variance"),
        with_overridable(block(), "first"),
    ],
)
def test_near_misses_are_left_alone(model):
    assert_left_alone("pad-channels", model)
