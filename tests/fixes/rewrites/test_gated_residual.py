import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.models import parse
from tests.support.rewriting import (
    assert_left_alone,
    assert_rewritten,
    operators,
    result,
    with_output,
    with_second_reader,
)


def block(product="Mul(x, gate)", total="Add(x, m)", gate="GlobalAveragePool(x)"):
    body = f"gate = {gate}  m = {product}  y = {total}"
    return parse(f"g(float[n, 4, h, w] x, float[n, 4, h, w] z) => ({result(4)}) {{ {body} }}")


@given(
    product=st.sampled_from(["Mul(x, gate)", "Mul(gate, x)"]),
    total=st.sampled_from(["Add(x, m)", "Add(m, x)"]),
)
def test_the_add_moves_to_the_gate(product, total):
    rewritten = assert_rewritten("gated-residual", block(product, total))
    assert operators(rewritten) == ["GlobalAveragePool", "Add", "Mul"]


@pytest.mark.parametrize(
    "model",
    [
        block(total="Add(z, m)"),
        block(total="Add(gate, m)"),
        block(gate="Sigmoid(x)"),
        with_output(block(), "m"),
        with_second_reader(block(), "m"),
    ],
)
def test_near_misses_are_left_alone(model):
    assert_left_alone("gated-residual", model)
