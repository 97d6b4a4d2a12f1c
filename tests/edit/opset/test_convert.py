from pathlib import Path

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ortdoctor.edit.editable import to_editable, to_skeleton
from ortdoctor.edit.opset.convert import NEWEST_OPSET, convert_opset
from ortdoctor.edit.refusal import Refusal
from ortdoctor.model.names import name_nodes
from ortdoctor.model.skeleton import Skeleton
from tests.support.models import noise, parse
from tests.support.rewriting import integers, noise_for, operators, run

X = "float[N,4,6,5] x"
WEIGHTS = {
    "zero": integers(0),
    "one": integers(1),
    "two": integers(2),
    "last": integers(-1),
    "both": integers(1, 2),
    "flat": integers(-1, 5),
    "k": np.int64(1),
    "low": np.float32(-0.5),
    "high": np.float32(0.7),
    "row": noise(5),
    "plane": noise(6, 5),
    "channels": noise(4),
    "pads": integers(0, 0, 1, 2, 0, 0, 2, 1),
    "doubled": np.float32([1, 1, 2, 3]),
    "halved": np.float32([1, 1, 0.5, 0.6]),
    "stretch": np.float32([2]),
}


def model_of(body, opset):
    model = parse(f"g ({X}) => (float[?] y) {{ {body} }}", opset=opset, ir_version=10, **WEIGHTS)
    name_nodes(model.graph)
    return model


def converted(model, target):
    source = Skeleton(model, Path())
    editable = to_editable(source)
    caveats = convert_opset(editable, target)
    return to_skeleton(editable, source, Path()).proto, caveats


def assert_converts(model, target):
    result, _ = converted(model, target)
    assert result.opset_import[0].version == target
    onnx.checker.check_model(result)
    feeds = noise_for(model)
    expected = run(model, feeds)["y"]
    np.testing.assert_allclose(run(result, feeds)["y"], expected, atol=2e-5, strict=True)
    return result


DOWN = [
    ("y = ReduceMean <keepdims = 0> (x, both)", 18, 13),
    ("y = ReduceSum <noop_with_empty_axes = 1> (x)", 13, 11),
    ("y = ReduceMax (x, last)", 20, 9),
    ("u = Unsqueeze (x, last) y = Squeeze (u, last)", 21, 9),
    ("y = Reshape <allowzero = 1> (x, flat)", 19, 13),
    ("s = Shape <start = 1, end = -1> (x) y = Cast <to = 1> (s)", 19, 13),
    ("a, b, y = Split <axis = 3, num_outputs = 3> (x)", 18, 11),
    ("a, y = Split <num_outputs = 2> (x)", 18, 13),
    ("y = Pad (x, both, high, two)", 19, 13),
    ("y = Pad (x, pads, high)", 13, 10),
    ('y = Resize <axes = [3], mode = "linear"> (x, , stretch)', 19, 11),
    ("y = Clip (x, low, high)", 13, 9),
    ("y = Slice (x, one, last, two, one)", 13, 9),
    ("y, i = TopK (x, two)", 11, 9),
    ("y = Pow (x, two)", 15, 11),
    ("i = Cast <to = 7> (x) m = Clip (i, , k) n = Max (m, last) y = Cast <to = 1> (n)", 13, 11),
    ("c = Constant <value_floats = [1.5]> () y = Mul (x, c)", 13, 11),
    ("y = Dropout (x, high)", 13, 11),
    ("y = LayerNormalization (x, row, row)", 17, 13),
    ("y = LayerNormalization <axis = 2, epsilon = 0.1> (x, plane)", 17, 11),
    ("y = RMSNormalization (x, row)", 23, 17),
    ("y = GroupNormalization <num_groups = 2> (x, channels, channels)", 21, 17),
    ("y = Gelu (x)", 20, 13),
    ('y = Gelu <approximate = "tanh"> (x)', 20, 17),
    ("y = HardSwish (x)", 22, 13),
    ("y = Mish (x)", 22, 17),
    ("y = Trilu (x, k)", 14, 13),
    ("y = Trilu <upper = 0> (x)", 14, 11),
    ("y = Attention <is_causal = 1> (x, x, x)", 23, 17),
    ("y = AveragePool <kernel_shape = [2, 2], dilations = [1, 1]> (x)", 22, 17),
    (
        """m = ReduceMax <keepdims = 0> (x) c = Greater (m, low)
        y = If (c) <then_branch = t () => (float[?,?,?,?] a) { a = ReduceMean (x, one) },
                    else_branch = e () => (float[?,?,?,?] b) { b = Gelu (x) }>""",
        20,
        13,
    ),
]
UP = [
    ("y = ReduceMean <axes = [1, 2]> (x)", 11, 18),
    ("u = Unsqueeze <axes = [0]> (x) y = ReduceSum <axes = [2]> (u)", 11, 13),
    ("y = Clip <min = -0.5> (x)", 9, 13),
    ("y = Pad <pads = [0, 0, 1, 2, 0, 0, 2, 1], value = 2.0> (x)", 9, 19),
    ("y = Slice <starts = [1], ends = [3], axes = [2]> (x)", 9, 13),
    ("a, y = Split <axis = 1> (x)", 11, 18),
    ("y = Upsample (x, doubled)", 9, 13),
    ("y = Resize (x, halved)", 10, 13),
    ('y = Resize <mode = "linear"> (x, doubled)', 10, 19),
]


@pytest.mark.parametrize(("body", "source", "target"), DOWN + UP)
def test_an_adapter_keeps_the_outputs(body, source, target):
    assert_converts(model_of(body, source), target)


@given(
    op_type=st.sampled_from(["Softmax", "LogSoftmax", "Hardmax"]),
    axis=st.none() | st.integers(-4, 3),
    opsets=st.sampled_from([(13, 12), (17, 11), (11, 13), (12, 21)]),
)
def test_softmax_keeps_its_meaning_on_every_axis(op_type, axis, opsets):
    attribute = "" if axis is None else f"<axis = {axis}>"
    assert_converts(model_of(f"y = {op_type} {attribute} (x)", opsets[0]), opsets[1])


def test_an_operator_that_kept_its_meaning_is_only_relabelled():
    result = assert_converts(model_of("a = Relu (x) y = Add (a, row)", 22), 11)
    assert operators(result) == ["Relu", "Add"]


def test_every_blocker_is_named_with_its_reason():
    body = """
        [first] a = Pad <mode = "wrap"> (x, pads)
        [second] b = Pad <mode = "wrap"> (a, pads)
        [fine] c = Relu (b)
        [bits] i = BitwiseNot (one)
        [narrow] h = Cast <to = 3> (c)
        [sum] s = Add (h, h)
        [pool] y = AveragePool <kernel_shape = [2, 2], dilations = [2, 2]> (c)
    """
    with pytest.raises(Refusal) as raised:
        converted(model_of(body, 19), 13)
    reason = raised.value.reason
    assert "5 blockers" in reason
    assert 'Pad has `mode=wrap`, which opset 18 lacks: "first", "second".' in reason
    assert 'BitwiseNot does not exist at opset 13: "bits".' in reason
    assert 'Add has an input of type int8, which opset 13 refuses: "sum".' in reason
    assert 'AveragePool sets `dilations`, which opset 13 lacks: "pool".' in reason


def test_axes_that_depend_on_the_data_block():
    body = "m = ArgMax <keepdims = 0> (channels) a = Reshape (m, one) y = ReduceMean (x, a)"
    with pytest.raises(Refusal, match="computes its `axes` at run time"):
        converted(model_of(body, 18), 17)


def test_an_opset_that_onnx_does_not_know_is_lowered_with_a_caveat():
    result, caveats = converted(model_of("y = Relu (x)", NEWEST_OPSET + 3), 17)
    assert run(result, noise_for(result))["y"].min() == 0
    assert f"up to {NEWEST_OPSET}" in caveats[0]


def test_an_unknown_operator_of_an_unknown_opset_blocks():
    with pytest.raises(Refusal, match="Novelty does not exist"):
        converted(model_of("y = Novelty (x)", NEWEST_OPSET + 3), 17)
