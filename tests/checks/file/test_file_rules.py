import sys

import numpy as np
import pytest

from ortdoctor import diagnose
from ortdoctor.checks.judge import judge
from ortdoctor.schema.measurement import Run, SessionConfig, Trial
from tests.support import field
from tests.support.judging import file_evidence, fired
from tests.support.models import noise, parse, save
from tests.support.reports import speedup

RELU = "g (float[1,4] x) => (float[1,4] y) {y = Relu(x)}"


@pytest.fixture
def finding(tmp_path):
    return lambda rule, model, **options: fired(rule, file_evidence(model, tmp_path, **options))


def convs(shape, extra_input="", extra_output=""):
    body = "a = Conv(x, w) b = Conv<group = 4>(a, d) y = Conv(b, w)"
    graph = f"g (float[{shape}] x{extra_input}) => (float[?,?,?,?] y{extra_output}) {{{body}}}"
    return parse(graph, w=noise(4, 4, 1, 1), d=noise(4, 1, 3, 3))


def test_a_plain_model_gets_no_finding(tmp_path):
    assert judge(file_evidence(parse(RELU), tmp_path)) == []


def test_the_opset_limit_is_that_of_the_release(finding):
    found = finding("opset-too-new", parse(RELU, opset=23), ort="1.22.0")
    assert found.remedy.command[-2:] == ["--opset", "22"]
    assert "1.23 or later" in found.remedy.advice
    assert not finding("opset-too-new", parse(RELU, opset=23), ort="1.23.0")
    assert finding("opset-too-new", parse(RELU, imports={"ai.onnx.ml": 5}), ort="1.17.3")


def test_the_ir_limit_is_that_of_the_release(finding):
    assert finding("ir-version-too-new", parse(RELU, ir_version=10), ort="1.17.3")
    assert not finding("ir-version-too-new", parse(RELU, ir_version=10), ort="1.18.0")


def test_a_refusal_is_an_invalid_graph_only_if_no_rule_names_its_cause(tmp_path):
    mistyped = parse("g (float[4] x, int64[4] n) => (float[4] y) {y = Add(x, n)}")
    for model, rule in ((mistyped, "invalid-graph"), (parse(RELU, opset=99), "opset-too-new")):
        report = diagnose(save(model, tmp_path))
        assert [f.rule for f in report.findings if f.severity == "error"] == [rule]
        assert report.runs[0].status == "failed"


def test_weights_as_inputs_are_harmless_at_ir_3_and_as_scalar_settings(finding):
    model = field.initializers_as_inputs()
    assert finding("initializers-as-inputs", model).severity == "warning"
    model.ir_version = 3
    assert not finding("initializers-as-inputs", model)
    setting = parse("g (float[4] x, float k) => (float[4] y) {y = Mul(x, k)}", k=np.float32(2))
    assert finding("initializers-as-inputs", setting).severity == "note"


def test_use_inside_a_branch_counts_as_use(finding):
    model = parse(
        """g (bool c, float[4] x, float[4] idle) => (float[4] y) {
            y = If(c) <then_branch = t () => (float[4] p) {p = Add(x, w)},
                       else_branch = f () => (float[4] q) {q = Neg(x)}>
        }""",
        w=noise(4),
        spare=noise(4),
    )
    assert finding("unused-inputs", model).tensors == ["idle"]
    assert finding("unused-initializers", model).tensors == ["spare"]
    assert finding("control-flow", model).severity == "note"


def test_unused_weights_are_a_warning_once_they_are_large(finding):
    assert finding("unused-initializers", parse(RELU, w=noise(10))).severity == "note"
    assert finding("unused-initializers", parse(RELU, w=noise(3_000_000))).severity == "warning"


def test_conv_churn_needs_cuda_and_more_than_a_free_batch(finding):
    found = finding("conv-shape-churn", convs("N,4,8,W"))
    assert found.severity == "warning"
    assert "the width changes: 3 Convs depend on it, 1 of them depthwise" in found.message
    assert not finding("conv-shape-churn", convs("N,4,8,8"))
    assert not finding("conv-shape-churn", convs("N,4,8,W"), providers=("cpu",))


def test_conv_churn_leaves_out_convs_that_cuda_does_not_run(finding):
    body = "q, s, z = DynamicQuantizeLinear(x) y = ConvInteger(q, w)"
    model = parse(f"g (float[1,1,W] x) => (int32[1,1,?] y) {{{body}}}", w=np.ones((1, 1, 1), "u1"))
    assert not finding("conv-shape-churn", model)


def test_conv_churn_is_a_note_for_a_streaming_model(finding):
    model = convs("N,4,8,W", ", float[2,N,8] state", ", float[2,N,8] state_out")
    model.graph.node.add(op_type="Neg", input=["state"], output=["state_out"])
    assert finding("conv-shape-churn", model).severity == "note"


@pytest.mark.parametrize(("length", "freezes"), [("Size(h)", True), ("Cast<to=7>(total)", False)])
def test_conv_churn_offers_no_padding_where_the_model_predicts_its_length(finding, length, freezes):
    graph = f"""g (float[1,1,W] x) => (float[?,?,?] y) {{
        h = Conv(x, w) total = ReduceSum<keepdims=0>(h) n = {length} steps = Range(zero, n, one)
        frames = Gather<axis=2>(h, steps) a = Conv(frames, w) b = Conv(a, w) y = Conv(b, w) }}"""
    model = parse(graph, w=noise(1, 1, 1), zero=np.int64(0), one=np.int64(1))
    remedy = finding("conv-shape-churn", model).remedy
    assert bool(remedy.command) == freezes
    assert ("predicts the size that 3 Convs" in remedy.advice) != freezes


def test_conv_churn_ignores_channels_that_the_weights_fix(finding):
    assert not finding("conv-shape-churn", convs("N,C,8,8"))


def test_a_key_value_cache_is_not_told_to_freeze(tmp_path):
    graph = """g (float[1,2,P,8] past_key, float[1,2,1,8] x) => (float[1,2,?,8] present_key) {
        present_key = Concat<axis = 2>(past_key, x) }"""
    report = diagnose(save(parse(graph), tmp_path), budget=2)
    assert [f.remedy for f in report.findings if f.rule == "dynamic-axes"] == [None]
    assert "fixed-shapes" not in [trial.option for trial in report.measurements.trials]


def test_conv_churn_advice_follows_the_release(finding):
    old, new = (finding("conv-shape-churn", convs("N,4,8,W"), ort=v) for v in ("1.19.2", "1.20.1"))
    assert "run each once at start-up" in old.remedy.advice
    assert "a session for each" in new.remedy.advice


@pytest.mark.parametrize(("ratio", "severity"), [(1.0, "note"), (1.1, "note"), (2.5, "warning")])
def test_free_dimensions_are_a_warning_only_at_a_measured_cost(tmp_path, ratio, severity):
    evidence = file_evidence(convs("N,4,8,W"), tmp_path)
    evidence.measurements.trials = [Trial("fixed-shapes", "", SessionConfig(), speedup(ratio))]
    found = fired("dynamic-axes", evidence)
    assert found.severity == severity
    assert (found.remedy is None) == (ratio == 1)


def test_costly_control_flow_is_a_warning_from_the_file_alone(finding):
    assert finding("control-flow", field.loop_over_rows()).severity == "warning"
    assert "4 Convs" in finding("control-flow", field.if_wrapper()).message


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
    evidence.runs = [Run("cpu", "ok", output_shapes={"y": [4, 1]})]
    assert "declared as [1, 4], but is [4, 1]" in fired("wrong-declared-shape", evidence).message


@pytest.mark.skipif(sys.platform != "linux", reason="locale names differ")
@pytest.mark.parametrize(("locale", "errors"), [("xx_XX", ["missing-locale"]), ("C.UTF-8", [])])
def test_a_missing_locale_is_not_blamed_on_the_graph(tmp_path, locale, errors):
    node = f'StringNormalizer<case_change_action = "LOWER", locale = "{locale}">'
    model = parse(f"g (string[2] x) => (string[?] y) {{y = {node}(x)}}")
    report = diagnose(save(model, tmp_path), static=True)
    assert [f.rule for f in report.findings if f.severity == "error"] == errors
