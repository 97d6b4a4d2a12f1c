import json
import os
import subprocess
import sys
import venv
from pathlib import Path

import onnxruntime
import pytest

from ortdoctor.cli.main import main
from ortdoctor.ort.client import Worker
from ortdoctor.ort.inspection import inspect_environment
from ortdoctor.ort.locate import Runtime
from tools.cache import python_with
from tools.oracles.cuda import stubbed_cuda

GPU_WHEEL = "onnxruntime-gpu==1.32.0"


def env(capsys, *flags):
    """The exit status, the environment, and the findings by rule."""
    status = main(["env", "--json", *map(str, flags)])
    report = json.loads(capsys.readouterr().out)
    return status, report["environment"], {f["rule"]: f for f in report["findings"]}


def status_of(environment, provider):
    return next(status for status in environment["providers"] if status["provider"] == provider)


def test_this_machine(capsys):
    status, environment, _ = env(capsys)
    assert status == 0
    assert environment["runtime"]["ort_version"] == onnxruntime.__version__
    assert onnxruntime.__version__ in environment["packages"].values()
    assert 0 < environment["usable_cores"] <= os.cpu_count()
    assert 0 < environment["available_memory_bytes"] <= environment["memory_bytes"]


def test_a_worker_that_is_killed_as_it_starts_is_no_broken_runtime():
    with Worker(Runtime(Path(sys.executable), "installed")) as worker:
        worker.process.kill()
        assert inspect_environment(worker, probe=False).import_problem == ""


def test_a_runtime_that_an_uninstall_emptied(tmp_path, capsys, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    venv.create(tmp_path, symlinks=sys.platform != "win32")
    site = next(tmp_path.glob("[lL]ib/**/site-packages"))
    (site / "onnxruntime" / "capi").mkdir(parents=True)
    (site / "onnxruntime_gpu-1.22.0.dist-info").mkdir()
    (site / "onnxruntime_gpu-1.22.0.dist-info" / "RECORD").write_text("onnxruntime/__init__.py,,")
    status, environment, findings = env(capsys, "--python", tmp_path)
    assert (status, environment["packages"]) == (1, {"onnxruntime-gpu": "1.22.0"})
    assert "pip install onnxruntime-gpu" in findings["broken-runtime"]["remedy"]["advice"]


@pytest.mark.external
def test_both_wheels_together(capsys):
    python = python_with(GPU_WHEEL, then="onnxruntime==1.32.0")
    _, environment, findings = env(capsys, "--python", python)
    assert "CUDAExecutionProvider" not in environment["runtime"]["providers"]
    assert "onnxruntime-gpu 1.32.0" in findings["conflicting-runtimes"]["message"]


@pytest.mark.external
def test_the_gpu_wheel_with_no_cuda(capsys):
    _, environment, findings = env(capsys, "--python", python_with(GPU_WHEEL, "onnx"))
    cuda = status_of(environment, "cuda")
    assert not cuda["starts"]
    assert cuda["missing_library"].startswith("libcu")
    assert cuda["missing_library"] in json.dumps(findings["provider-not-active"])
    assert "13" in findings["cuda-library-mismatch"]["message"]
    assert "conflicting-runtimes" not in findings


@pytest.mark.external
def test_the_log_of_that_failure_names_the_same_library(tmp_path, capsys):
    python = python_with(GPU_WHEEL, "onnx")
    library = status_of(env(capsys, "--python", python)[1], "cuda")["missing_library"]
    program = """import onnxruntime as ort, onnxruntime.datasets as examples
ort.InferenceSession(examples.get_example("sigmoid.onnx"), None, ["CUDAExecutionProvider"])"""
    with (tmp_path / "app.log").open("wb") as log:
        subprocess.run([python, "-c", program], stderr=log, check=True)
    main(["triage", str(tmp_path / "app.log"), "--json"])
    [finding] = json.loads(capsys.readouterr().out)["findings"]
    assert library in finding["message"]
    assert "CUDA 13 and cuDNN 9" in finding["remedy"]["advice"]


@pytest.mark.external
def test_stub_libraries_start_cuda_but_are_no_gpu(capsys, monkeypatch):
    cuda = stubbed_cuda("1.32.0")
    for name, value in cuda.variables.items():
        monkeypatch.setenv(name, value)
    _, environment, findings = env(capsys, "--python", cuda.python)
    status = status_of(environment, "cuda")
    assert (status["starts"], status["software_device"]) == (True, True)
    assert "cuda-library-mismatch" not in findings
