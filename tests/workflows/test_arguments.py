import numpy as np
import pytest

from ortdoctor import OrtDoctorError, diagnose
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
