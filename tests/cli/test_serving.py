"""--throughput and --max-latency, on the real runtime."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from ortdoctor import OrtDoctorError, diagnose
from ortdoctor.cli.options import milliseconds
from ortdoctor.report.baseline import compared
from ortdoctor.report.gate import fails
from ortdoctor.report.render.code import serving_code
from ortdoctor.report.render.html import render_page
from ortdoctor.report.render.markdown import render_markdown
from ortdoctor.report.render.text import Screen, render_text
from tests.support.commands import findings, json_report
from tests.support.models import noise, parse, save
from tools.oracles.dotnet import run_csharp

ROOT = Path(__file__).parents[2]
QUICK = {"providers": "cpu", "budget": 1}


def layer(folder, batch="batch", body="y = MatMul(x, w)", **constants):
    text = f"g (float[{batch},32] x) => (float[?,32] y) {{ {body} }}"
    return save(parse(text, w=noise(32, 32), **constants), folder)


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    return folder, diagnose(layer(folder), throughput=True, max_latency=60_000, **QUICK)


def test_the_chosen_set_up_leads_every_format(served):
    report = served[1]
    found = report.throughput
    assert found.best in found.points
    assert found.shapes == {"x": [found.best.batch, 32]}
    assert report.verdict.startswith("It serves ")
    assert report.command[-3:] == ["--throughput", "--max-latency", "60000"]
    assert not fails(report, "error")
    for text in (render_text(report, Screen(200)), render_markdown(report), render_page(report)):
        assert f"batch {found.best.batch:,}, {found.best.threads} thread" in text


def test_the_python_serves_batches_in_order(served):
    folder, report = served
    check = (
        "\nmade = [{'x': np.full((BATCH, 32), n, 'f')} for n in range(9)]"
        "\nassert all((a[0] == run(b)[0]).all() for a, b in zip(serve(made), made, strict=True))"
    )
    program = [sys.executable, "-c", serving_code(report).python + check]
    assert b"items a second" in subprocess.check_output(program, cwd=folder)


@pytest.mark.external
def test_the_csharp_serves(served):
    done = run_csharp(serving_code(served[1]).csharp, served[0])
    assert done.stdout.count("items a second") == 2, done.stderr


@pytest.mark.parametrize(
    ("model", "batch", "note"),
    [
        ({"batch": 8}, 8, "no free batch axis, so a run is 8 items"),
        ({"body": "z = Reshape(x, one) y = MatMul(z, w)", "one": np.array([1, 32])}, 1, "2 fails"),
        ({"body": "z = MatMul(x, w) y = ReduceMean<axes = [0]>(z)"}, 1, "do not grow"),
    ],
)
def test_a_batch_that_cannot_grow_is_kept_and_explained(tmp_path, model, batch, note):
    found = diagnose(layer(tmp_path, **model), throughput=True, **QUICK).throughput
    assert {point.batch for point in found.points} == {batch}
    assert note in " ".join(found.notes)


@pytest.mark.parametrize("throughput", [False, True])
def test_a_missed_limit_fails_the_gate_whatever_the_baseline_did(tmp_path, throughput):
    report = diagnose(layer(tmp_path), throughput=throughput, max_latency=1e-6, **QUICK)
    assert report.findings[0].rule == "latency-limit"
    assert fails(compared(report, report, "before.json"), "error")
    assert not (report.throughput and report.throughput.best)
    assert "p95" in render_page(report)


def test_a_limit_that_could_not_be_measured_does_not_pass(tmp_path):
    flags = ("--max-latency", "60 s", "--provider", "cann", "--budget", 0.5)
    report = json_report(layer(tmp_path), *flags, cwd=tmp_path, status=3)
    assert not findings(report, "latency-limit")
    assert "`--max-latency` on CANN" in [gap["subject"] for gap in report["not_checked"]]
    with pytest.raises(OrtDoctorError, match="--static makes none"):
        diagnose(layer(tmp_path), static=True, max_latency=5)


def test_directml_gets_one_caller(tmp_path):
    variables = {
        "PYTHONPATH": f"{ROOT / 'tests/support/stand_in'}{os.pathsep}{ROOT}",
        "STAND_IN": "DmlExecutionProvider none",
        "STAND_IN_LOG": tmp_path / "sessions.txt",
    }
    flags = ("--throughput", "--provider", "dml", "--budget", 3)
    found = json_report(layer(tmp_path), *flags, cwd=tmp_path, env=variables)["throughput"]
    assert found["provider"] == "directml"
    assert {point["concurrency"] for point in found["points"]} == {1}
    assert "not thread-safe" in found["notes"][0]


def test_a_limit_may_carry_its_unit():
    assert [milliseconds(text) for text in ("50", "50ms", "50 MS", ".05s")] == [50] * 4


@pytest.mark.parametrize("shape", ["seq,1,32", "3,32,32"])
def test_steps_and_colours_are_not_counted_as_items(tmp_path, shape):
    model = parse(f"g (float[{shape}] x) => (float[{shape}] y) {{ y = Relu(x) }}")
    assert diagnose(save(model, tmp_path), throughput=True, **QUICK).throughput.best.batch == 1


def test_the_users_own_batch_is_a_candidate(tmp_path):
    asked = {"shapes": {"x": [37, 32]}, "providers": "cpu", "budget": 4}
    assert diagnose(layer(tmp_path), throughput=True, **asked).throughput.points[1].batch == 37


def test_a_search_does_not_excuse_the_other_scenarios(tmp_path):
    sizes = ("--dim", "batch=1", "--dim", "batch=400000")
    flags = ("--provider", "cpu", "--budget", "4", "--throughput", "--max-latency", "1")
    report = json_report(layer(tmp_path), *sizes, *flags, cwd=tmp_path, status=1)
    assert any("in scenario 2" in one["message"] for one in report["findings"])
