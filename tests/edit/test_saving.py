import os

import numpy as np
import onnx
import onnx_ir as ir
import onnxruntime as ort
import pytest

from ortdoctor.edit import editable, saving
from ortdoctor.edit import stored_weights as weights
from ortdoctor.edit.editable import to_editable, to_skeleton
from ortdoctor.edit.saving import check_output, save_model
from ortdoctor.errors import OrtDoctorError
from ortdoctor.model.file import open_model
from tests.support.models import noise, parse, save

FEEDS = {"x": noise(1, 64)}


def two_layers(folder, *, external=False):
    text = """g (float[1,64] x) => (float[1,64] y) {
        a = MatMul (x, first) c = Cast <to = 1> (second) y = MatMul (a, c) }"""
    model = parse(text, first=noise(64, 64), second=noise(64, 64, seed=1, dtype=np.float16))
    onnx.helper.set_model_props(model, {"vocabulary": "a b c"})
    folder.mkdir(exist_ok=True)
    if not external:
        return save(model, folder)
    onnx.save(model, folder / "model.onnx", save_as_external_data=True, location="weights.bin")
    return folder / "model.onnx"


def output_of(path):
    return ort.InferenceSession(path, providers=["CPUExecutionProvider"]).run(None, FEEDS)[0]


@pytest.mark.parametrize("external", [False, True])
def test_the_result_loads_elsewhere_with_the_original_gone(tmp_path, external):
    path = two_layers(tmp_path / "old", external=external)
    expected = output_of(path)
    (out := tmp_path / "new").mkdir()
    save_model(open_model(path).skeleton, out / "fixed.onnx", external=external)
    for file in path.parent.iterdir():
        file.unlink()
    moved = out.rename(tmp_path / "dépôt 2")
    np.testing.assert_array_equal(output_of(moved / "fixed.onnx"), expected)
    assert onnx.load(moved / "fixed.onnx").metadata_props[0].value == "a b c"
    assert len(list(moved.iterdir())) == 1 + external


def test_what_one_file_cannot_hold_gets_a_data_file(tmp_path, monkeypatch):
    monkeypatch.setattr(saving, "MAX_PROTOBUF_BYTES", 20_000)
    path = two_layers(tmp_path)
    save_model(open_model(path).skeleton, tmp_path / "fixed.onnx")
    assert (tmp_path / "fixed.onnx").stat().st_size < 1000
    np.testing.assert_array_equal(output_of(tmp_path / "fixed.onnx"), output_of(path))


@pytest.mark.parametrize("same_drive", [True, False])
def test_large_new_weights_go_to_files_and_are_saved_from_there(tmp_path, monkeypatch, same_drive):
    monkeypatch.setattr(editable, "MAX_BYTES_IN_MEMORY", 1000)
    if not same_drive:
        monkeypatch.setattr(weights, "shared_folder", lambda *_: None)
    path = two_layers(tmp_path / "old", external=True)
    os.link(path.with_name("weights.bin"), tmp_path / "as uv installs it")
    source = open_model(path).skeleton
    model = to_editable(source)
    second = model.graph.initializers["second"]
    second.const_value = ir.tensor(second.const_value.numpy(), name="second")
    result = to_skeleton(model, source, tmp_path)
    assert result.proto.ByteSize() < 1000
    save_model(result, tmp_path / "fixed.onnx")
    np.testing.assert_allclose(output_of(tmp_path / "fixed.onnx"), output_of(path), atol=1e-4)


@pytest.mark.parametrize("external", [False, True])
def test_a_full_disk_leaves_the_earlier_result_whole(tmp_path, monkeypatch, external):
    source = open_model(two_layers(tmp_path / "old")).skeleton
    (out := tmp_path / "new").mkdir()
    save_model(source, out / "fixed.onnx", external=external)
    before = {file.name: file.read_bytes() for file in out.iterdir()}

    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    source.proto.doc_string = "changed"
    with pytest.raises(OrtDoctorError, match="No space left"):
        save_model(source, out / "fixed.onnx", external=external)
    assert {file.name: file.read_bytes() for file in out.iterdir()} == before


def test_no_input_is_overwritten_under_any_name(tmp_path):
    path = two_layers(tmp_path)
    os.link(path, tmp_path / "alias.onnx")
    (data := tmp_path / "other.onnx.data").touch()
    for output in (path, tmp_path / "alias.onnx", tmp_path / "other.onnx"):
        with pytest.raises(OrtDoctorError, match="overwrite"):
            check_output(output, [path, data])
    check_output(tmp_path / "fresh.onnx", [path, data])


@pytest.mark.parametrize(("name", "cause"), [(".", "is a folder"), ("no/x.onnx", "does not exist")])
def test_a_place_that_cannot_be_written_is_refused_first(tmp_path, name, cause):
    with pytest.raises(OrtDoctorError, match=cause):
        check_output(tmp_path / name, [])
