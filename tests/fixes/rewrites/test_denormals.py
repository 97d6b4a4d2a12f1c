import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.models import noise, parse
from tests.support.rewriting import (
    assert_left_alone,
    assert_rewritten,
    result,
    with_overridable,
)

TINY = np.float32([[1e-40, 1], [-2, 3]])


def layer(weights=TINY, end="Relu(h)"):
    return parse(f"g(float[2, 2] x) => ({result(2)}) {{ h = MatMul(x, w)  y = {end} }}", w=weights)


@given(tiny=st.sampled_from([1e-45, -3e-40, 1.1e-38]), as_node=st.booleans())
def test_subnormal_weights_become_zero_and_the_others_stay(tiny, as_node):
    model = layer(np.float32([[tiny, 1.2e-38], [-2, 3]]))
    if as_node:
        constant = onnx.helper.make_node("Constant", [], ["w"], value=model.graph.initializer.pop())
        model.graph.node.insert(0, constant)
    graph = assert_rewritten("flush-denormals", model).graph
    weights = onnx.numpy_helper.to_array(
        graph.node[0].attribute[0].t if as_node else graph.initializer[0]
    )
    np.testing.assert_array_equal(weights, np.float32([[0, 1.2e-38], [-2, 3]]))


@pytest.mark.parametrize(
    "model", [layer(noise(2, 2)), layer(end="Div(h, w)"), with_overridable(layer(), "w")]
)
def test_near_misses_are_left_alone(model):
    assert_left_alone("flush-denormals", model)
