"""The experiments on the real CPU provider. Nothing here asserts a speed."""

import numpy as np
import pytest
from onnx import numpy_helper

from ortdoctor import diagnose, fix
from ortdoctor.model.demo import demo_model
from tests.support import field
from tests.support.models import noise, parse, save


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    model = demo_model()
    del model.graph.input[1:]
    return diagnose(save(model, tmp_path_factory.mktemp("demo")), budget=60)


def test_the_baseline_has_each_phase(report):
    run = report.runs[0]
    assert (run.provider, run.status, run.shapes) == ("cpu", "ok", {"x": [1, 3, 32, 320]})
    assert min(run.load_ms, run.first_run_ms, run.peak_memory_bytes) > 0
    assert min(run.samples_ms) <= run.median_ms <= run.p95_ms
    assert run.output_bytes == {"probabilities": 80 * 96 * 4}


def test_fused_nodes_are_traced_to_the_file(report):
    (profile,) = report.measurements.profiles
    convs = [node for node in profile.nodes if node.op_type.endswith("Conv")]
    assert len({node.name for node in convs}) == 11
    assert all(node.name.endswith("/Conv") and node.gflops for node in convs)
    assert any(module.module.startswith("backbone") for module in profile.modules)
    assert sum(cost.share for cost in profile.operators) == pytest.approx(1)
    assert profile.peak_gflops > 0


def test_the_width_is_studied_and_padding_is_seen_to_change_outputs(report):
    (study,) = report.measurements.shape_studies
    assert (study.dimension, study.sizes) == ("width", [320, 256])
    assert study.buckets.sizes[-1] == 320
    assert study.buckets.output_difference > 1e-4


def test_options_are_raced_with_their_samples_kept(report):
    trials = {trial.option: trial for trial in report.measurements.trials}
    assert {"fixed-shapes", "spinning", "optimization", "arena"} <= trials.keys()
    assert trials["fixed-shapes"].config.dimensions == {"batch": 1, "width": 320}
    for race in (trial.speedup for trial in trials.values()):
        assert race.low <= race.ratio <= race.high
        assert len(race.baseline_ms) == len(race.candidate_ms) >= 3


def test_a_loop_body_is_not_counted_twice(tmp_path):
    profile = diagnose(save(field.loop_over_rows(), tmp_path), budget=3).measurements.profiles[0]
    assert {cost.op_type: cost.calls for cost in profile.operators}["Gather"] == 512
    assert profile.kernel_ms <= profile.run_ms


def test_what_does_not_fit_in_the_budget_is_listed(tmp_path):
    report = diagnose(save(demo_model(), tmp_path), budget=0.001)
    assert report.runs[0].status == "ok"
    assert report.measurements.trials == []
    assert "Session options on CPU" in {gap.subject for gap in report.not_checked}


def test_a_second_scenario_that_fails_leaves_the_first(tmp_path):
    path = save(field.batch_baked_into_reshape(), tmp_path)
    report = diagnose(path, shapes=[{"x": (1, 4, 4, 4)}, {"x": (2, 4, 4, 4)}], budget=3)
    assert [run.status for run in report.runs] == ["ok", "failed"]
    assert not report.complete


@pytest.mark.parametrize(
    "graph",
    [
        "g (float[] x) => (float[] y) {y = Relu(x)}",
        "g () => (float[2] y) {y = RandomNormal<shape = [2]>()}",
        "g (string[N] x) => (string[N] y) {y = StringConcat(x, x)}",
        "g (seq(float[2]) x) => (float[?] y, seq(float[2]) z)"
        "{y = ConcatFromSequence<axis = 0>(x) z = Identity(x)}",
        "g (optional(float[2]) x) => (float[2] y) {y = OptionalGetElement(x)}",
        "g (map(string, float) x) => (float[1,2] y)"
        '{y = ai.onnx.ml.DictVectorizer<string_vocabulary = ["a", "b"]>(x)}',
        "g (float[N,2] x) => (seq(map(int64, float)) y)"
        "{y = ai.onnx.ml.ZipMap<classlabels_int64s = [0, 1]>(x)}",
        "g (bfloat16[N,4] x) => (bfloat16[4,N] y) {y = Transpose(x)}",
        "g (int4[N,4] x) => (float[N,4] y) {y = DequantizeLinear(x, scale)}",
        "g (float[N,4] x) => (int4[N,4] y) {y = QuantizeLinear<output_dtype = 22>(x, scale)}",
    ],
)
def test_odd_values_get_a_full_report_and_can_be_fixed(tmp_path, graph):
    imports = {"ai.onnx.ml": 3}
    model = parse(graph, opset=21, ir_version=10, imports=imports, scale=np.float32(0.5))
    model.graph.initializer.append(numpy_helper.from_array(noise(1), "unused"))
    path = save(model, tmp_path)
    assert fix(path, tmp_path / "fixed.onnx", budget=5).fix.status != "refused"
    report = diagnose(path, budget=1)
    assert report.runs[0].status == "ok"
    assert report.complete
    assert not [finding for finding in report.findings if finding.severity == "error"]


def test_a_healthy_model_with_fixed_shapes_gets_no_warning_from_its_file(tmp_path):
    model = parse(
        "g (float[1,16,32,32] x) => (float[1,16,30,30] y) {a = Conv(x, w) y = Relu(a)}",
        w=noise(16, 16, 3, 3),
    )
    report = diagnose(save(model, tmp_path), budget=5)
    untimed = [finding for finding in report.findings if finding.basis != "measured"]
    assert {finding.severity for finding in untimed} <= {"note"}
    assert report.runs[0].status == "ok"
