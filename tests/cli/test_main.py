import re
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ortdoctor import OrtDoctorError
from ortdoctor.checks.evidence import Evidence
from ortdoctor.checks.judge import judge
from ortdoctor.checks.pages import page, rule_ids
from ortdoctor.checks.registry import CHECKS
from ortdoctor.cli.options import parse_dims, parse_shapes
from ortdoctor.model.demo import demo_model
from ortdoctor.ort.message_table import table
from tests.support.commands import json_report, ortdoctor
from tests.support.models import save


@pytest.fixture
def folder(tmp_path):
    save(demo_model(), tmp_path)
    return tmp_path


def test_the_demo_finds_its_faults_and_writes_a_page(tmp_path):
    report = json_report("demo", "--html", "--budget", "2", cwd=tmp_path)
    warned = {f["rule"] for f in report["findings"] if f["severity"] == "warning"}
    assert {"initializers-as-inputs", "opset-fallback", "conv-shape-churn"} <= warned
    assert report["runs"][0]["median_ms"] > 0
    assert (tmp_path / "ortdoctor-demo.ortdoctor.html").is_file()


def test_the_demo_overwrites_no_other_file(tmp_path):
    (tmp_path / "ortdoctor-demo.onnx").write_text("mine")
    assert ortdoctor("demo", cwd=tmp_path).returncode == 2
    assert (tmp_path / "ortdoctor-demo.onnx").read_text() == "mine"


def test_static_runs_nothing_and_leaves_the_model_alone(folder):
    before = (folder / "model.onnx").read_bytes()
    report = json_report("model.onnx", "--static", "--provider", "dml", cwd=folder)
    assert [run["status"] for run in report["runs"]] == ["skipped"]
    assert list(report["placement"]) == ["directml"]
    assert [path.read_bytes() for path in folder.iterdir()] == [before]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "Name a model"),
        (["absent.onnx"], "does not exist"),
        (["explian"], "Did you mean explain?"),
        (["explain", "cpu-falback"], "Did you mean cpu-fallback?"),
        (["model.onnx", "--shape", "1,3"], 'inputs are "x" [batch,3,32,width]'),
        (["model.onnx", "--shape", "x=1,3,-1"], "not of the form"),
        (["model.onnx", "--provider", "cudda"], "Did you mean cuda?"),
        (["model.onnx", "--budget", "0"], "above 0"),
        (["model.onnx", "--ort", "latest"], "such as 1.22"),
        (["model.onnx", "--python", "no-such-python"], "is not a program"),
        (["model.onnx", "--stat"], "unrecognized arguments"),
        (["\x1b[2Jm.onnx"], "\\x1b[2Jm.onnx"),
    ],
)
def test_bad_usage_gets_one_line_and_status_2(folder, arguments, cause):
    done = ortdoctor(*arguments, cwd=folder)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert cause in done.stderr


def imported_by(arguments, cwd):
    command = [sys.executable, "-X", "importtime", "-m", "ortdoctor", *arguments]
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=True)
    return set(re.findall(r"\| +(\w+)", done.stderr))


@pytest.mark.parametrize(
    "words", ["--help", "--version", "explain dynamic-axes", "triage --help", "help env"]
)
def test_the_light_commands_import_nothing_heavy(tmp_path, words):
    imported = imported_by(words.split(), tmp_path)
    assert "ortdoctor" in imported
    assert not imported & {"onnx", "onnxruntime", "numpy"}


def test_a_static_run_keeps_the_runtime_and_the_rewriters_out_of_the_process(folder):
    imported = imported_by(["model.onnx", "--static"], folder)
    assert "onnx" in imported
    assert not imported & {"onnxruntime", "onnx_ir", "onnxsim", "sympy", "jinja2"}


def test_the_worker_can_start_before_anything_heavy_is_imported():
    script = "import sys, ortdoctor.workflows.diagnose; print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"onnx", "numpy"} & set(imported)


def test_each_rule_has_a_page_with_the_fixed_headings_and_each_page_a_rule():
    assert judge(Evidence()) == []
    worded = {entry.rule for entry in table().values()}
    assert {rule for rule, _ in CHECKS if rule} | worded == set(rule_ids())
    headings = ["What it finds", "Why it matters", "How to fix it", "When to ignore it", "Sources"]
    for rule in rule_ids():
        assert re.findall(r"^## (.*)", page(rule).body, re.M) == headings, rule


def test_shapes_given_again_add_scenarios():
    assert parse_shapes(["a=1,2", "b=3x4", "a=[5, 6]"]) == [
        {"a": (1, 2), "b": (3, 4)},
        {"a": (5, 6), "b": (3, 4)},
    ]


@given(st.text(min_size=1), st.lists(st.integers(0, 10**9), max_size=5))
def test_any_name_and_shape_is_read_back(name, shape):
    assert parse_shapes([f"{name}={','.join(map(str, shape))}"]) == [{name: tuple(shape)}]


@settings(max_examples=300)
@given(st.text("x=,0129 -[]().\u00b2\u0663", max_size=12))
def test_any_flag_is_read_or_refused(flag):
    for parse in (parse_shapes, parse_dims):
        try:
            assert parse([flag])
        except OrtDoctorError as error:
            assert "not of the form" in str(error)
