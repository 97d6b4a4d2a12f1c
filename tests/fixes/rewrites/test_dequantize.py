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
    with_output,
    with_overridable,
    with_second_reader,
)


def layer(dtype=np.int8, axis=None, arguments="q, scale, zero", product="y = MatMul(x, w)"):
    shape = () if axis is None else (4,)
    body = f"w = DequantizeLinear<axis = {axis or 0}>({arguments})  {product}"
    return parse(
        f"g(float[n, 4] x) => ({result(2)}) {{ {body} }}",
        q=np.arange(0, 256, 16).reshape(4, 4).astype(dtype),
        scale=noise(*shape),
        zero=np.full(shape, 100, dtype),
        step=np.float32(0.1),
    )


@given(
    dtype=st.sampled_from([np.int8, np.uint8]),
    axis=st.sampled_from([None, 0, 1, -1]),
    arguments=st.sampled_from(["q, scale", "q, scale, zero"]),
    product=st.sampled_from(["y = MatMul(x, w)", "t = Transpose(w)  y = Gemm(x, t)"]),
)
def test_the_weights_become_float(dtype, axis, arguments, product):
    rewritten = assert_rewritten("fold-dequantize", layer(dtype, axis, arguments, product))
    assert "DequantizeLinear" not in operators(rewritten)
    assert "q" not in {tensor.name for tensor in rewritten.graph.initializer}


def test_weights_that_are_also_an_output_keep_their_name():
    assert_rewritten("fold-dequantize", with_output(layer(), "w"))


@pytest.mark.parametrize(
    "model",
    [
        layer(
            product="a = QuantizeLinear(x, step)  d = DequantizeLinear(a, step)  y = MatMul(d, w)"
        ),
        with_second_reader(layer(), "q"),
        with_overridable(layer(), "q"),
        with_overridable(layer(), "zero"),
    ],
)
def test_near_misses_are_left_alone(model):
    assert_left_alone("fold-dequantize", model)
