import numpy as np
import pytest

from ortdoctor.options import WorkloadOptions
from ortdoctor.ort.process import WorkerError
from ortdoctor.ort.session import Session
from ortdoctor.progress import Budget
from ortdoctor.workload.search import nearest_runnable
from ortdoctor.workload.workload import Workload
from tests.support.judging import described
from tests.support.models import noise, parse


@pytest.fixture
def search(shared_worker, tmp_path):
    def run(declared, body, options=None, **weights):
        model = described(parse(f"g ({declared}) => (float[] y) {{{body}}}", **weights), tmp_path)
        workload = Workload(model, options or WorkloadOptions())
        with Session(shared_worker, tmp_path / "model.onnx") as session:
            case, _ = nearest_runnable(workload, workload.cases[0], session, Budget(60))
        return workload.scenario(case)

    return run


def test_a_broadcast_error_gives_the_length(search):
    body = "a = Conv<strides = [2]>(x, w) y = Add(a, positions)"
    found = search("float[1,8,T] x", body, w=noise(8, 8, 2), positions=noise(8, 1500))
    assert found.shapes == {"x": [1, 8, 3000]}
    assert found.notes == ['The model refused the first guess: "T" = 128.']


def test_a_reshape_error_gives_the_image_size(search):
    found = search("float[1,3,H,W] x", "y = Reshape(x, s)", s=np.array([1, 3 * 96 * 96]))
    assert found.shapes == {"x": [1, 3, 96, 96]}


def test_a_concat_error_gives_both_sides_of_a_state(search):
    body = "a = Conv<strides = [4, 4]>(x, w) y = Concat<axis = 1>(a, state)"
    found = search("float[1,3,H,W] x, float[1,8,?,?] state", body, w=noise(8, 3, 1, 1))
    assert found.shapes == {"x": [1, 3, 224, 224], "state": [1, 8, 56, 56]}


def test_a_gather_error_gives_the_index_range(search):
    found = search("int64[1,T] x", "a = Abs(x) y = Gather(table, a)", table=noise(5, 2))
    assert found.values == {"x": "random integers below 5"}
    assert found.shapes == {"x": [1, 128]}


def test_a_size_that_the_user_gave_is_never_changed(search):
    with pytest.raises(WorkerError, match="cannot be reshaped"):
        search("float[T] x", "y = Reshape(x, s)", WorkloadOptions(dims={"T": 5}), s=np.array([64]))


def test_a_table_gets_categories_that_its_encoders_know(search):
    body = """table = Concat<axis = 1>(age, rooms)
        column = ai.onnx.ml.ArrayFeatureExtractor(table, second)
        a = ai.onnx.ml.OneHotEncoder<cats_int64s = [500, 700], zeros = 0>(column)
        b = ai.onnx.ml.OneHotEncoder<cats_strings = ["Oslo", "Rome"], zeros = 0>(city)
        y = Add(a, b)"""
    declared = "int64[N,1] age, int64[N,1] rooms, string[N,1] city"
    found = search(declared, body, imports={"ai.onnx.ml": 1}, second=np.array([1]))
    assert found.values["rooms"] == found.values["city"] == "categories that the model knows"
    assert found.notes == []
