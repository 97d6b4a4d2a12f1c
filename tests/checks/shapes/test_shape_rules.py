import numpy as np
import pytest

from ortdoctor.schema.measurement import Run, SessionConfig, ShapeStudy, Trial
from ortdoctor.workflows.diagnose import diagnose
from tests.support import field
from tests.support.judging import convs, file_evidence, fired
from tests.support.models import parse, save
from tests.support.reports import speedup


def test_a_key_value_cache_is_not_told_to_freeze(tmp_path):
    graph = """g (float[1,2,P,8] past_key, float[1,2,1,8] x) => (float[1,2,?,8] present_key) {
        present_key = Concat<axis = 2>(past_key, x) }"""
    report = diagnose(save(parse(graph), tmp_path), budget=2)
    assert [f.remedy for f in report.findings if f.rule == "dynamic-axes"] == [None]
    assert "fixed-shapes" not in [trial.option for trial in report.measurements.trials]


@pytest.mark.parametrize(("ratio", "severity"), [(1.0, "note"), (1.1, "note"), (2.5, "warning")])
def test_free_dimensions_are_a_warning_only_at_a_measured_cost(tmp_path, ratio, severity):
    evidence = file_evidence(convs("N,4,8,W"), tmp_path)
    evidence.measurements.trials = [Trial("fixed-shapes", "", SessionConfig(), speedup(ratio))]
    found = fired("dynamic-axes", evidence)
    assert found.severity == severity
    assert (found.remedy is None) == (ratio == 1)


def test_a_baked_in_batch_shows_in_the_file(finding):
    assert finding("baked-in-dimension", field.batch_baked_into_reshape()).basis == "static"
    assert not finding("baked-in-dimension", field.batch_baked_into_reshape(fixed=True))


def test_a_size_that_must_be_even_is_not_baked_in(tmp_path):
    model = parse("g (float[T] x) => (float[?,?] y) {y = Reshape(x, s)}", s=np.array([-1, 64]))
    report = diagnose(save(model, tmp_path), budget=5)
    assert report.measurements.refused_sizes == []


@pytest.mark.parametrize(
    ("declared", "wrong"),
    [("N,4", False), ("?,?", False), ("1,4", True), ("N,5", True), ("N", True)],
)
def test_declared_shapes_are_held_against_inference(finding, declared, wrong):
    model = parse(f"g (float[N,4] x) => (float[{declared}] y) {{y = Relu(x)}}")
    assert bool(finding("wrong-declared-shape", model)) == wrong


def test_declared_shapes_are_held_against_a_run(tmp_path):
    model = parse("g (float[4] x, int64[2] s) => (float[1,4] y) {y = Reshape(x, s)}")
    evidence = file_evidence(model, tmp_path)
    assert not fired("wrong-declared-shape", evidence)
    evidence.runs.append(Run("cpu", "ok", output_shapes={"y": [4, 1]}))
    assert "declared as [1, 4], but is [4, 1]" in fired("wrong-declared-shape", evidence).message


@pytest.mark.parametrize(
    ("new_ms", "alternating_ms", "advice"),
    [(11, 10, None), (11, 30, None), (200, 10, "run each once"), (200, 150, "a session for each")],
)
def test_a_new_shape(evidence, new_ms, alternating_ms, advice):
    study = ShapeStudy("cuda", "T", [128, 96], 10, new_ms, 10, 10, alternating_ms)
    evidence.measurements.shape_studies = [study]
    found = fired("slow-new-shape", evidence)
    assert advice in found.remedy.advice if advice else not found
