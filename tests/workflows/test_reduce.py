import subprocess
import sys

import numpy as np
import onnx
import pytest

from ortdoctor.cli.main import main
from tests.support.failing import cubic_resize, positions, skip_norm
from tests.support.models import noise, parse, save


@pytest.fixture
def reduced(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("ORTDOCTOR_CACHE", str(tmp_path / "cache"))

    def run(model, *flags, status=0):
        output = tmp_path / "small.onnx"
        assert main(["reduce", str(save(model, tmp_path)), "-o", str(output), *flags]) == status
        printed = capsys.readouterr()
        return onnx.load(output) if output.exists() else None, " ".join("".join(printed).split())

    return run


def replay(folder):
    script = folder / "small.repro.py"
    assert len(script.read_text().splitlines()) <= 10
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, cwd="/")
    assert done.returncode == 1
    return done.stderr


def operators(model):
    return [node.op_type for node in model.graph.node]


def test_a_failing_size_leaves_one_node_and_nothing_of_the_users(reduced, tmp_path):
    given = noise(1, 60, 4)
    np.savez(tmp_path / "in.npz", x=given)
    small, _ = reduced(positions(50), "--inputs", str(tmp_path / "in.npz"))
    onnx.checker.check_model(small)
    assert operators(small) == ["Add"]
    assert "50 by 60" in replay(tmp_path)
    stored = np.concatenate([a.ravel() for a in np.load(tmp_path / "small.inputs.npz").values()])
    assert not np.isin(stored, [*given.ravel(), *noise(1, 50, 4).ravel()]).any()
    assert b"frames" not in small.SerializeToString()


def test_a_fault_of_the_optimizer_keeps_the_nodes_that_it_works_on(reduced, tmp_path):
    small, summary = reduced(cubic_resize())
    assert {"Transpose", "Resize"} <= set(operators(small))
    assert len(operators(small)) <= 5
    assert "It runs on" in summary
    assert "'Cubic' mode" in replay(tmp_path)


def test_a_weight_that_holds_the_fault_is_kept_and_named(reduced, tmp_path):
    text = "g (float[2,4] x) => (float[2,4] y) { a = MatMul(x, good) b = Mul(a, bad) y = Neg(b) }"
    small, summary = reduced(parse(text, good=noise(4, 4), bad=np.float32([1, np.nan, 1, 1])))
    assert operators(small) == ["Mul"]
    assert '"bad"' in summary.partition("Kept")[2]
    assert "holds NaN" in replay(tmp_path)


def test_outputs_that_the_optimizer_changes(reduced, tmp_path):
    """It folds the Shape of a tensor whose declared shape is stale."""
    text = """g (float[n] x) => (float y) <float[3] r> {
        a = Neg(x)  r = Relu(a)  s = Shape(r)  c = Cast<to=1>(s)  y = ReduceSum<keepdims=0>(c) }"""
    small, summary = reduced(parse(text), "--dim", "n=7")
    assert operators(small) == ["Relu", "Shape"]
    assert "without optimizations" in summary
    assert "Not equal to tolerance" in replay(tmp_path)


def test_a_model_that_does_not_load(reduced, tmp_path):
    text = """g (float[4] x) => (float[4] y) { a = Relu(x)  b = Greater(a, x)
        c = CumSum(b, axis)  y = Cast<to=1>(c) }"""
    small, _ = reduced(parse(text, axis=np.int64(0)))
    assert operators(small) == ["CumSum"]
    assert "tensor(bool)" in replay(tmp_path)


def test_a_healthy_model_is_not_written(reduced):
    small, summary = reduced(positions(500), status=1)
    assert small is None
    assert "Nothing to reduce" in summary


def test_no_input_file_is_overwritten(reduced, tmp_path):
    np.savez(tmp_path / "small.inputs.npz", x=noise(1, 60, 4))
    _, summary = reduced(positions(50), "--inputs", str(tmp_path / "small.inputs.npz"), status=2)
    assert "would overwrite" in summary


@pytest.mark.external
def test_a_fault_of_one_release_stays_one(reduced, monkeypatch):
    monkeypatch.delenv("ORTDOCTOR_CACHE")
    small, summary = reduced(skip_norm(), "--ort", "1.20.0")
    assert operators(small) == ["SkipLayerNormalization"]
    assert "It runs on" in summary


def test_weights_in_attributes_are_replaced_too(reduced):
    text = """g (float[1,9] x) => (float[1,1] y) {
        y = ai.onnx.ml.LinearRegressor<coefficients=[1.5,2.5,3.5], intercepts=[0.25]>(x) }"""
    small, _ = reduced(parse(text, imports={"ai.onnx.ml": 1}))
    values = [value for one in small.graph.node[0].attribute for value in one.floats]
    assert len(values) == 4
    assert not {1.5, 2.5, 3.5, 0.25} & set(values)
