"""The sizes that are followed through a graph, against those that the real ORT gives."""

import numpy as np
import pytest

from ortdoctor.memory.flow import Flow
from ortdoctor.memory.tensor import MOST_ELEMENTS, Tensor
from ortdoctor.model.convert import to_graph
from tests.support.models import noise, parse
from tests.support.runtime import variant_of
from tools.opset_suite import node_tests

CONSTANTS = {
    "kernel": noise(6, 2, 3, 3),
    "up": noise(4, 3, 3, 3),
    "matrix": noise(11, 5),
    "scales": np.array([1, 1, 1.5, 2], "f"),
    "pads": np.array([0, 0, 1, 2, 0, 0, 3, 4]),
    "last": np.array([-1]),
    "back": np.array([-2]),
    "far": np.array([-(2**62)]),
    "zero": np.array(0),
    "two": np.array(2),
}


def followed(model, feeds):
    inputs = {
        name: Tensor(
            a.dtype.name, a.shape, tuple(a.ravel().tolist()) if a.size <= MOST_ELEMENTS else None
        )
        for name, a in feeds.items()
    }
    return Flow(to_graph(model), inputs, 1)


@pytest.mark.parametrize(
    "body",
    [
        "y = Conv<group = 2, strides = [2, 3], dilations = [2, 1], pads = [1, 0, 2, 1]>(x, kernel)",
        'y = Conv<group = 2, strides = [2, 2], auto_pad = "SAME_UPPER">(x, kernel)',
        "y = ConvTranspose<strides = [2, 2], pads = [1, 1, 0, 0], output_padding = [1, 0]>(x, up)",
        "y = MaxPool<kernel_shape = [2, 2], strides = [2, 2], ceil_mode = 1>(x)",
        "y = Resize(x, , scales)",
        "y = Pad(x, pads)",
        "y = MatMul(x, matrix)",
        'y = Einsum<equation = "...ij,jk->...ki">(x, matrix)',
        "y = Slice(x, last, far, last, back)",
        "y = DepthToSpace<blocksize = 2>(x)",
        "y = ReduceMean<axes = [-1, 1], keepdims = 0>(x)",
        """s = Shape(x)  w = Gather(s, two)  half = Div(w, two)  r = Range(zero, half, two)
        column = Unsqueeze(r, last)  y = Gather<axis = 1>(x, column)""",
        """s = Shape<end = 2>(x)  t = Concat<axis = 0>(s, last)  flat = Reshape(x, t)
        u = Shape(flat)  y = ConstantOfShape(u)""",
    ],
)
def test_a_shape_is_the_one_that_ort_gives(body):
    model = parse(f"g (float[?,?,?,?] x) => (y) {{ {body} }}", **CONSTANTS)
    feeds = {"x": noise(2, 4, 9, 11)}
    flow = followed(model, feeds)
    assert not flow.guessed
    assert flow.tensors["y"].shape == variant_of(model).outputs([feeds])[0]["y"].shape


@pytest.mark.external
def test_nearly_every_shape_of_the_onnx_suite_is_right_or_marked_as_a_guess():
    tests = [t for t in node_tests() if all(isinstance(a, np.ndarray) for a in t.feeds.values())]
    right, wrong = 0, []
    for test in tests:
        flow = followed(test.model, test.feeds)
        first = test.model.graph.output[0]
        expected = tuple(axis.dim_value for axis in first.type.tensor_type.shape.dim)
        if flow.guessed or not first.type.HasField("tensor_type"):
            continue
        if flow.tensors[first.name].shape == expected:
            right += 1
        else:
            wrong.append(test.name)
    assert right > 1000
    assert len(wrong) <= right // 100, wrong
