import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from onnxruntime_extensions import get_library_path

from ortdoctor import OrtDoctorError, diagnose, fix
from ortdoctor.cli.config import load_config
from ortdoctor.report.render.code import session_code
from tests.support.commands import ortdoctor
from tests.support.models import parse, save

LIBRARY = Path(get_library_path())


@pytest.fixture
def model(tmp_path):
    text = """g (float[n,3] x) => (float[n,3] y) {
        a, b = ai.onnx.contrib.NegPos(x)  same = Identity(b)  y = Sub(same, a) }"""
    return save(parse(text, imports={"ai.onnx.contrib": 1}), tmp_path)


def test_without_the_library_the_package_is_named(model):
    [error] = [f for f in diagnose(model, static=True).findings if f.severity == "error"]
    assert error.rule == "missing-kernel"
    assert "onnxruntime-extensions" in error.remedy.advice
    assert "--custom-ops" in error.remedy.advice


def test_the_library_reaches_the_runs_the_commands_and_the_code(model, tmp_path):
    report = diagnose(model, providers="cpu", custom_ops=LIBRARY, budget=0.5)
    assert report.runs[0].status == "ok"
    assert not [f for f in report.findings if f.severity == "error"]
    assert report.command[report.command.index("--custom-ops") + 1] == LIBRARY.name
    code = session_code(report, report.measurements.best_config)
    assert f'RegisterCustomOpLibrary("./{LIBRARY.name}")' in code.csharp
    shutil.copy(LIBRARY, tmp_path)
    subprocess.run([sys.executable, "-c", code.python], cwd=tmp_path, check=True)


def test_a_fix_is_proven_with_the_library(model, tmp_path):
    output = tmp_path / "out.onnx"
    report = fix(
        model, output, freeze=True, dims={"n": 2}, rewrites=False, custom_ops=[LIBRARY], budget=1
    )
    assert report.fix.status == "written"


@pytest.mark.parametrize(("name", "cause"), [("gone.so", "not a file"), ("model.onnx", "register")])
def test_what_is_no_library_gets_one_line(model, name, cause):
    with pytest.raises(OrtDoctorError, match=f"--custom-ops: .*{cause}") as raised:
        diagnose(model, static=True, custom_ops=model.with_name(name))
    assert "\n" not in str(raised.value)


def test_only_a_named_config_file_may_name_a_library(model, tmp_path):
    (tmp_path / "ortdoctor.toml").write_text(f"custom-ops = {json.dumps(str(LIBRARY))}")
    with pytest.raises(OrtDoctorError, match="merely found"):
        load_config(None, tmp_path)
    named = ortdoctor(model, "--static", "--config", "ortdoctor.toml", cwd=tmp_path)
    assert named.returncode == 0
