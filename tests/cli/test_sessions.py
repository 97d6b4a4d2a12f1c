"""--threads and --provider-option."""

import json
import os
from pathlib import Path

import msgspec
import pytest

from ortdoctor import OrtDoctorError, diagnose
from ortdoctor.cli.config import load_config
from ortdoctor.report.redaction import redacted
from ortdoctor.report.render.code import session_code
from ortdoctor.schema.measurement import SessionConfig
from ortdoctor.workflows.arguments import provider_options_of
from tests.support.commands import ortdoctor
from tests.support.models import parse, save

ROOT = Path(__file__).parents[2]


@pytest.fixture
def model(tmp_path):
    return save(parse("g (float[4,64] x) => (float[4,64] y) {y = Neg(x)}"), tmp_path)


def on_cuda(model, *flags):
    variables = {
        "PYTHONPATH": f"{ROOT / 'tests/support/stand_in'}{os.pathsep}{ROOT}",
        "STAND_IN": "CUDAExecutionProvider none",
        "STAND_IN_LOG": model.with_name("sessions.txt"),
    }
    return ortdoctor(model, *flags, "--budget", 2, "--json", cwd=model.parent, env=variables)


def test_every_session_gets_them_and_neither_is_raced(model):
    done = on_cuda(model, "--threads", 1, "--provider-option", "cuda.enable_cuda_graph=0")
    report = json.loads(done.stdout)
    probe, *sessions = model.with_name("sessions.txt").read_text().splitlines()
    assert "'enable_cuda_graph': '0'" in probe
    assert set(sessions) == {"{'enable_cuda_graph': '0'} 1"}
    raced = {trial["option"] for trial in report["measurements"]["trials"]}
    assert raced.isdisjoint({"threads", "spinning", "cuda-graph"})
    assert report["named_providers"] == ["cuda"]
    assert "--threads 1 --provider-option cuda.enable_cuda_graph=0" in " ".join(report["command"])


def test_a_refused_option_is_named_in_one_line(model):
    options = ("device_id=0", "misspelt=1", "use_tf32=0")
    done = on_cuda(model, "--provider", "cuda", *(f"--provider-option={one}" for one in options))
    assert done.returncode == 2
    assert 'misspelt=1 (Unknown provider option: "misspelt")' in done.stderr
    assert done.stderr.count("\n") == 1


@pytest.mark.parametrize(
    "given",
    [
        "coreml.ModelFormat=MLProgram",
        ["CoreMLExecutionProvider.ModelFormat = 'MLProgram'"],
        ["ModelFormat=NeuralNetwork", "ModelFormat=MLProgram"],
        {"CoreML": {"ModelFormat": "MLProgram"}},
        {"ModelFormat": "MLProgram"},
    ],
)
def test_each_spelling_means_the_same(given):
    assert provider_options_of(given, ["cpu", "coreml"]) == {"coreml": {"ModelFormat": "MLProgram"}}


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ("cuda.device_id", "PROVIDER.KEY=VALUE"),
        ("device_id=1", "cuda.device_id=1"),
        ("corml.a=1", "Did you mean coreml"),
        ("cpu.threads=1", "--threads"),
        (3, "takes a mapping"),
    ],
)
def test_a_bad_option_says_why(given, cause):
    with pytest.raises(OrtDoctorError, match=cause):
        provider_options_of(given, ["cuda", "directml"])


def test_the_code_has_them_and_the_report_has_no_path_or_secret(model):
    cache = {"trt_engine_cache_path": "/srv/acme/plans", "encryption_key": "hunter2"}
    options = {"tensorrt": cache, "cuda": {"device_id": 1}}
    report = diagnose(model, static=True, threads=3, provider_options=options)
    stored = msgspec.json.encode(report)
    assert b"acme" not in stored
    assert b"hunter2" not in stored
    assert any(gap.subject == "The options for TensorRT" for gap in report.not_checked)
    code = session_code(report, SessionConfig("tensorrt"))
    assert "intra_op_num_threads = 3" in code.python
    assert '("CUDAExecutionProvider", {"device_id": "1"})' in code.python
    assert 'Give "trt_engine_cache_path" its full value' in code.python
    assert "IntraOpNumThreads = 3" in code.csharp
    assert '["device_id"] = "1"' in code.csharp
    hidden = redacted(report)
    assert b"plans" not in msgspec.json.encode(hidden)
    assert "cuda.device_id=1" in hidden.command


def test_only_a_named_config_file_may_give_a_path(tmp_path):
    file = tmp_path / "ortdoctor.toml"
    file.write_text('threads = 2\nprovider = "qnn"\nprovider-option = "backend_path=lib/a.so"')
    with pytest.raises(OrtDoctorError, match="can name a library"):
        load_config(None, tmp_path)
    config = load_config(file, tmp_path)
    assert config.threads == 2
    assert config.provider_option == [f"qnn.backend_path={tmp_path / 'lib/a.so'}"]
