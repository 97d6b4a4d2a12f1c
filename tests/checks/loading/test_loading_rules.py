import sys

import numpy as np
import pytest

from ortdoctor.checks.judge import judge
from ortdoctor.workflows.diagnose import diagnose
from tests.support import field
from tests.support.judging import RELU, file_evidence
from tests.support.models import noise, parse, save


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


@pytest.mark.skipif(sys.platform != "linux", reason="locale names differ")
@pytest.mark.parametrize(("locale", "errors"), [("xx_XX", ["missing-locale"]), ("C.UTF-8", [])])
def test_a_missing_locale_is_not_blamed_on_the_graph(tmp_path, locale, errors):
    node = f'StringNormalizer<case_change_action = "LOWER", locale = "{locale}">'
    model = parse(f"g (string[2] x) => (string[?] y) {{y = {node}(x)}}")
    report = diagnose(save(model, tmp_path), static=True)
    assert [f.rule for f in report.findings if f.severity == "error"] == errors


@pytest.mark.parametrize(
    ("body", "loads"),
    [
        (
            "[n] a = Constant<value=float {1}>() [n] b = Constant<value=float {2}>() "
            "y = Sum(x, a, b)",
            True,
        ),
        ("a = Constant<value=float {1}>() a = Constant<value=float {1}>() y = Add(x, a)", True),
        ("[n] a = Neg(x) [n] y = Abs(a)", False),
    ],
)
def test_a_model_is_said_not_to_load_only_if_ort_refuses_it(tmp_path, body, loads):
    path = save(parse(f"g (float[4] x) => (float[4] y) {{ {body} }}"), tmp_path)
    errors = [f for f in diagnose(path, static=True).findings if f.severity == "error"]
    assert [(f.rule, f.basis) for f in errors] == ([] if loads else [("invalid-graph", "measured")])
