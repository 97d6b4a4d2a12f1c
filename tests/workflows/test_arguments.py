import os
import sys

import numpy as np
import pytest

from ortdoctor import OrtDoctorError, diagnose, fix
from tests.support.models import parse, save

MODEL = parse("g (float[N,4] x) => (float[N,4] y) {y = Relu(x)}")


@pytest.mark.parametrize(
    ("keyword", "value"),
    [
        ("model", MODEL),
        ("ort", 1.20),
        ("shapes", (1, 4)),
        ("shapes", {"x": "1,4"}),
        ("shapes", {"x": (None, 4)}),
        ("dims", {"N": -1}),
        ("dims", {"N": 1.5}),
        ("inputs", {"x": np.zeros((1, 4))}),
        ("providers", [("CUDAExecutionProvider", {})]),
        ("budget", "3"),
    ],
)
def test_a_bad_argument_is_named(tmp_path, keyword, value):
    with pytest.raises(OrtDoctorError, match=keyword):
        diagnose(**{"model": save(MODEL, tmp_path), keyword: value})


def test_none_numpy_sizes_and_commas_are_accepted(tmp_path):
    shapes = {"x": np.array([2, 4])}
    path = save(MODEL, tmp_path)
    report = diagnose(path, static=True, providers="cuda,dml", shapes=shapes, inputs=None)
    assert list(report.placement) == ["cuda", "directml"]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have no such names")
def test_a_path_that_is_not_utf_8_is_not_blamed_on_the_model(tmp_path):
    folder = tmp_path / os.fsdecode(b"caf\xe9")
    folder.mkdir()
    with pytest.raises(OrtDoctorError, match="not UTF-8"):
        diagnose(save(MODEL, folder), static=True)
    with pytest.raises(OrtDoctorError, match="not UTF-8"):
        fix(save(MODEL, tmp_path), folder / "new.onnx", opset=13)
