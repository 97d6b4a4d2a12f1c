import io
import json
import pickle
import zipfile

import onnx
import pytest
from onnx import helper

from ortdoctor import OrtDoctorError, diagnose
from ortdoctor.model.file import open_model
from tests.support.models import noise, parse, save


def zipped(member):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        archive.writestr(member, "x")
    return data.getvalue()


def layer():
    return parse("g (float[1,64] x) => (float[1,64] y) {y = MatMul(x, w)}", w=noise(64, 64))


def with_external_data(folder, location="weights.bin"):
    folder.mkdir(exist_ok=True)
    onnx.save(layer(), folder / "model.onnx", save_as_external_data=True, location="weights.bin")
    model = onnx.load(folder / "model.onnx", load_external_data=False)
    model.graph.initializer[0].external_data[0].value = location
    return save(model, folder)


def defects(model, folder):
    return [defect.message for defect in open_model(save(model, folder)).defects]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (layer().SerializeToString()[:5000], "is truncated"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n", "Git LFS"),
        (b"\n<!DOCTYPE html><html>404</html>", "HTML page"),
        (zipped("archive/data.pkl"), "PyTorch"),
        (pickle.dumps({}, 2), "PyTorch"),
        (zipped("model.onnx"), "zip archive"),
        ((2).to_bytes(8, "little") + b"{}", "safetensors"),
        (b"\x1c\0\0\0TFL3\0\0", "TFLite"),
        (b"\x14\0\0\0ORTM\0\0", ".ort format"),
        (json.dumps({"error": "not found"}).encode(), "it is text"),
        (b"\xff" * 100, "damaged"),
        (b"\x08\x07", "no graph"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_is_no_model_gets_one_line(tmp_path, content, cause):
    (tmp_path / "model.onnx").write_bytes(content)
    with pytest.raises(OrtDoctorError, match=cause) as raised:
        open_model(tmp_path / "model.onnx")
    assert "\n" not in str(raised.value)


def test_external_data_beside_the_model_is_found(tmp_path):
    file = open_model(with_external_data(tmp_path))
    assert (file.defects, file.data_files) == ([], [tmp_path / "weights.bin"])


def test_short_external_data_is_a_defect(tmp_path):
    path = with_external_data(tmp_path)
    (tmp_path / "weights.bin").write_bytes(bytes(100))
    assert "has 100 bytes of the 16.4 kB" in open_model(path).defects[0].message


@pytest.mark.parametrize("how", ["parent", "absolute", "link"])
def test_data_outside_the_folder_is_never_referred_to(tmp_path, how):
    outside = tmp_path / "outside.bin"
    outside.write_bytes(bytes(64 * 64 * 4))
    location = {"parent": "../outside.bin", "absolute": str(outside), "link": "link.bin"}[how]
    path = with_external_data(tmp_path / "model", location)
    (path.parent / "link.bin").symlink_to(outside)
    file = open_model(path)
    assert "out of the model's folder" in file.defects[0].message
    assert file.data_files == []
    assert location.encode() not in file.proto.SerializeToString()


@pytest.mark.parametrize("external", [False, True])
def test_the_hugging_face_cache_layout_runs(tmp_path, external):
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshots" / "main"
    snapshot.mkdir(parents=True)
    blobs.mkdir()
    with_external_data(blobs) if external else save(layer(), blobs)
    for index, blob in enumerate(list(blobs.iterdir())):
        (snapshot / blob.name).symlink_to(blob.rename(blobs / f"hash{index}"))
    report = diagnose(snapshot / "model.onnx", budget=1)
    assert report.runs[0].status == "ok"
    assert report.measurements.profiles
    assert report.model.name == "model.onnx"


def test_unsorted_nodes_are_sorted_and_no_defect(tmp_path):
    file = open_model(
        save(parse("g (float[1] x) => (float[1] y) {y = Neg(a) a = Abs(x)}"), tmp_path)
    )
    assert file.defects == []
    assert [node.op_type for node in file.proto.graph.node] == ["Abs", "Neg"]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("a = Add(x, y) y = Neg(a)", "cycle of 2 nodes"),
        ("y = Add(x, ghost)", '"ghost", which nothing defines'),
        ("y = Neg(x) y = Abs(x)", '"y" more than once'),
        ("[n] a = Neg(x) [n] y = Abs(a)", 'share a name: "n"'),
    ],
)
def test_wiring_faults_are_defects(tmp_path, body, cause):
    (message,) = defects(parse(f"g (float[1] x) => (float[1] y) {{{body}}}"), tmp_path)
    assert cause in message


def test_a_weight_with_too_little_data_is_a_defect(tmp_path):
    model = layer()
    model.graph.initializer[0].raw_data = bytes(2000)
    assert '"w"' in defects(model, tmp_path)[0]


def chained_functions(count, calls):
    header = '<domain: "l", opset_import: ["": 17, "l": 1]>'
    functions = "".join(f"{header} F{i} (a) => (b) {{{calls(i)}}}" for i in range(count))
    return parse(f"g (float[1] x) => (float[1] y) {{y = l.F0(x)}} {functions}", imports={"l": 1})


def test_a_recursive_function_is_a_defect(tmp_path):
    assert "calls itself" in defects(chained_functions(1, lambda _: "b = l.F0(a)"), tmp_path)[0]


def test_functions_that_expand_beyond_the_limit_are_refused(tmp_path):
    model = chained_functions(40, lambda i: f"t = l.F{i + 1}(a) b = l.F{i + 1}(t)")
    with pytest.raises(OrtDoctorError, match="the limit is 1,000,000"):
        open_model(save(model, tmp_path))


@pytest.mark.parametrize("depth", [30, 33, 200])
def test_nesting_is_read_up_to_the_limit(tmp_path, depth):
    model = layer()
    graph = model.graph
    for _ in range(depth):
        attribute = graph.node.add(op_type="If").attribute.add(name="then_branch", type="GRAPH")
        graph = attribute.g
    graph.node.append(helper.make_node("Neg", ["x"], ["deep"]))
    if depth <= 30:
        assert open_model(save(model, tmp_path)).proto.graph.node[1].op_type == "If"
    else:
        with pytest.raises(OrtDoctorError, match="more than 30 deep"):
            open_model(save(model, tmp_path))


def test_names_that_are_empty_or_not_utf8_get_a_full_report(tmp_path):
    model = parse("g (float[2] inQQ) => (float[2] y) {[nodeQQ] a = Neg(inQQ) y = Abs(a)}")
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString().replace(b"QQ", b"\xff\xfe"))
    report = diagnose(tmp_path / "m.onnx", budget=1)
    assert report.runs[0].shapes == {"in\\xff\\xfe": [2]}
    assert {node.name for node in report.measurements.profiles[0].nodes} == {
        "node\\xff\\xfe",
        "Abs#1",
    }
