import contextlib

import numpy as np
import onnx
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from onnx import TensorProto, helper, numpy_helper

from ortdoctor.errors import OrtDoctorError
from ortdoctor.model.describe import describe
from ortdoctor.model.file import open_model
from ortdoctor.model.walk import all_tensors
from ortdoctor.options import WorkloadOptions
from ortdoctor.workload.workload import Workload
from tests.support.models import noise, parse, save


@st.composite
def tensors(draw):
    dtype = draw(st.sampled_from([np.float32, np.float64, np.float16, np.int64, np.uint8]))
    array = np.abs(noise(draw(st.sampled_from([0, 1, 255, 256, 257, 9000])), scale=9)).astype(dtype)
    if draw(st.booleans()):
        return numpy_helper.from_array(array)
    return helper.make_tensor("", helper.np_dtype_to_tensor_dtype(array.dtype), array.shape, array)


@st.composite
def graphs(draw, prefix="g", depth=0):
    graph = onnx.GraphProto(name=prefix)
    for index, tensor in enumerate(draw(st.lists(tensors(), max_size=3))):
        tensor.name = f"{prefix}{index}"
        if draw(st.booleans()):
            graph.initializer.append(tensor)
        else:
            graph.node.append(helper.make_node("Constant", [], [tensor.name], value=tensor))
    if depth < 2 and draw(st.booleans()):
        branches = {
            k: draw(graphs(prefix + k[0], depth + 1)) for k in ("then_branch", "else_branch")
        }
        graph.node.append(helper.make_node("If", ["c"], [f"{prefix}_out"], **branches))
    return graph


@given(graphs())
def test_the_skeleton_refers_to_the_values_that_onnx_loads(tmp_path_factory, graph):
    path = save(helper.make_model(graph), tmp_path_factory.mktemp("skeleton"))
    file = open_model(path)
    for ours, theirs in zip(all_tensors(file.proto), all_tensors(onnx.load(path)), strict=True):
        values = numpy_helper.to_array(ours, str(file.data_folder))
        np.testing.assert_array_equal(values, numpy_helper.to_array(theirs), strict=True)


def test_weights_are_left_in_the_file(tmp_path):
    model = parse("g (float[1,512] x) => (float[1,512] y) {y = MatMul(x, w)}", w=noise(512, 512))
    proto = open_model(save(model, tmp_path)).proto
    assert proto.ByteSize() < 1000
    assert proto.graph.initializer[0].data_location == TensorProto.EXTERNAL


_SEED = parse(
    """g (float[N,1,H,W] x, bool c, int64[N,T] ids) => (float[N,?,?,?] y, float[N,T,8] e) {
        k = Constant<value_ints = [0, -1]>()
        a = Conv<strides = [2, 1], group = 1>(x, w)
        e = Gather(table, ids)
        y = If(c) <then_branch = t () => (float[?,?,?,?] p) {p = local.F(a)},
                   else_branch = f () => (float[?,?,?,?] q) {q = Reshape(a, k)}>
    }
    <domain: "local", opset_import: ["": 17]> F (a) => (b) {b = Relu(a)}""",
    imports={"local": 1},
    w=noise(32, 1, 3, 3),
    table=noise(4, 8),
).SerializeToString()
_WEIGHTS_AT = _SEED.index(noise(32, 1, 3, 3).tobytes())
_STRUCTURE = [at for at in range(len(_SEED)) if not _WEIGHTS_AT < at < _WEIGHTS_AT + 1150]


@settings(max_examples=400)
@example([(_SEED.index(b"group") + len("group") + 4, 1)])  # An attribute of the wrong type.
@given(
    st.lists(st.tuples(st.sampled_from(_STRUCTURE), st.integers(1, 255)), min_size=1, max_size=3)
)
def test_damage_is_refused_only_where_onnx_refuses_it(tmp_path_factory, flips):
    data = bytearray(_SEED)
    for at, bits in flips:
        data[at] ^= bits
    path = tmp_path_factory.getbasetemp() / "damaged.onnx"
    path.write_bytes(data)
    readable = False
    with contextlib.suppress(Exception):
        readable = onnx.load(path, load_external_data=False).HasField("graph")
    try:
        scenarios = Workload(describe(open_model(path)), WorkloadOptions()).scenarios
    except OrtDoctorError:
        assert not readable
    else:
        assert readable
        assert len(scenarios) == 1


@given(st.integers(10, len(_SEED) // 2))
def test_a_cut_file_is_called_truncated(tmp_path_factory, length):
    path = tmp_path_factory.getbasetemp() / "cut.onnx"
    path.write_bytes(_SEED[:length])
    with pytest.raises(OrtDoctorError, match="is truncated"):
        open_model(path)
