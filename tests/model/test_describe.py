import hashlib

import numpy as np

from tests.support.judging import described
from tests.support.models import noise, parse


def test_convs_are_counted_by_kind_in_subgraphs_and_functions(tmp_path):
    model = parse(
        """g (float[1,4,8,8] x, uint8[1,4,8,8] q, bool c) => (float[?,?,?,?] y, int32[?,?,?,?] z) {
            a = Conv(x, full)
            b = Conv<group = 4>(a, depth)
            z = ConvInteger(q, bytes)
            y = If(c) <then_branch = t () => (float[?,?,?,?] p) {p = l.F(b, point)},
                       else_branch = f () => (float[?,?,?,?] r) {r = ConvTranspose(b, point)}>
        }
        <domain: "l", opset_import: ["": 17]> F (a, w) => (b) {b = Conv(a, w)}""",
        imports={"l": 1},
        full=noise(4, 4, 3, 3),
        depth=noise(4, 1, 3, 3),
        point=noise(4, 4, 1, 1),
        bytes=np.ones((4, 4, 1, 1), np.uint8),
    )
    facts = described(model, tmp_path).facts
    kinds = ("standard", "depthwise", "pointwise", "transposed", "quantized")
    assert facts.conv_kinds == dict.fromkeys(kinds, 1)
    assert (facts.node_count, facts.conv_count) == (6, 5)
    assert facts.parameter_count == 144 + 36 + 16 + 16
    assert facts.weight_bytes == 4 * (144 + 36 + 16) + 16
    assert facts.opsets == {"ai.onnx": 17, "l": 1}
    assert facts.sha256 == hashlib.sha256((tmp_path / "model.onnx").read_bytes()).hexdigest()


def test_each_spelling_of_a_free_axis_is_its_own_dimension(tmp_path):
    model = parse("g (float[1,3,1,1] x, float[T,?] a, float[T] b) => (float[T] y) {y = Neg(b)}")
    dims = model.graph.input[0].type.tensor_type.shape.dim
    dims[0].dim_value, dims[2].dim_param, dims[3].dim_param = -1, "?", "?"
    found = described(model, tmp_path).facts.free_dimensions
    assert [(d.label, d.spelling, d.role, len(d.axes)) for d in found] == [
        ("x[0]", "-1", "batch", 1),
        ("x[2]", "?", "height", 1),
        ("x[3]", "?", "width", 1),
        ("T", "named", "length", 2),
        ("a[1]", "unnamed", "length", 1),
    ]


def test_a_conv_behind_global_pooling_depends_on_the_batch_alone(tmp_path):
    model = parse(
        """g (float[N,4,H,W] x) => (float[?,?,?,?] y) {
            a = Conv<strides = [2, 2]>(x, w)
            pooled = GlobalAveragePool(a)
            gate = Conv(pooled, w)
            gated = Mul(a, gate)
            y = Conv(gated, w)
        }""",
        w=noise(4, 4, 1, 1),
    )
    found = described(model, tmp_path).facts.free_dimensions
    assert {d.label: d.conv_count for d in found} == {"N": 3, "H": 2, "W": 2}


def test_dependence_is_followed_through_computed_shapes(tmp_path):
    model = parse(
        """g (float[1,4,T] x, float[1,4,1] style, float[1,4,U] other) => (float[?,?,?] y) {
            shape = Shape(x)
            stretched = Expand(style, shape)
            y = Conv(stretched, w)
        }""",
        w=noise(4, 4, 1),
    )
    found = described(model, tmp_path).facts.free_dimensions
    assert {d.label: d.conv_count for d in found} == {"T": 1, "U": 0}
