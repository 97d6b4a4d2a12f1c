"""The product on real providers and other releases, none of which needs a GPU."""

import os
import subprocess
import sys
from contextlib import suppress

import pytest

from ortdoctor.ort.client import Worker
from ortdoctor.ort.locate import Runtime
from ortdoctor.ort.process import WorkerError
from ortdoctor.ort.session import Session
from ortdoctor.providers.provider import Situation
from ortdoctor.providers.registry import get_provider
from ortdoctor.schema.measurement import SessionConfig
from ortdoctor.schema.placement import Placement
from tests.support import field
from tests.support.commands import findings, json_report
from tests.support.judging import file_evidence
from tests.support.models import noise, parse, save
from tests.support.reports import machine
from tools.cache import old_python_with, python_with
from tools.corpus import corpus_model
from tools.oracles.cuda import stubbed_cuda
from tools.oracles.webgpu import software_webgpu

pytestmark = pytest.mark.external


def recurrent_with_a_fallback():
    return parse(
        """g (float[N,32] x, float[N,32] state) => (float[N,32] y, float[N,32] state_out) {
            a = MatMul(x, w)
            [pick] b = Hardmax(a)
            y = Add(a, b)
            state_out = Add(state, y)
        }""",
        w=noise(32, 32),
    )


def run_on(provider, report):
    return next(run for run in report["runs"] if run["provider"] == provider)


def test_webgpu_shows_a_real_fallback_real_copies_and_io_binding(tmp_path):
    python, variables = software_webgpu()
    path = save(recurrent_with_a_fallback(), tmp_path)
    flags = ("--python", python, "--provider", "webgpu", "--budget", "60")
    report = json_report(path, *flags, cwd=tmp_path, env=variables)

    placement = report["placement"]["webgpu"]
    assert (placement["basis"], placement["memcpy_count"]) == ("measured", 2)
    assert [node["name"] for node in placement["cpu_nodes"]] == ["pick"]
    run = run_on("webgpu", report)
    assert run["software_device"]
    assert run["versus_cpu"]
    assert run["output_difference"] < 1e-4
    (binding,) = (
        trial
        for trial in report["measurements"]["trials"]
        if trial["option"] == "io-binding" and trial["config"].get("provider") == "webgpu"
    )
    assert binding["config"]["state"] == {"state_out": "state"}
    assert binding["speedup"]
    assert findings(report, "cpu-fallback")
    assert not findings(report, "provider-output-mismatch")


def test_webgpu_is_caught_computing_silero_wrongly(tmp_path):
    python, variables = software_webgpu()
    flags = ("--python", python, "--provider", "webgpu")
    report = json_report(corpus_model("silero_vad"), *flags, cwd=tmp_path, env=variables, status=1)
    assert report["findings"][0]["rule"] == "provider-output-mismatch"


def test_the_gpu_wheel_without_cuda_is_not_active(tmp_path):
    path = save(recurrent_with_a_fallback(), tmp_path)
    python = stubbed_cuda("1.32.0").python
    flags = ("--python", python, "--budget", "2")
    report = json_report(path, *flags, cwd=tmp_path, env={"LD_LIBRARY_PATH": ""})
    (finding,) = findings(report, "provider-not-active")
    assert "`libcu" in finding["message"]
    assert run_on("cuda", report)["active_providers"] == ["cpu"]
    assert report["placement"]["cuda"]["basis"] == "predicted"


def test_cuda_on_stubs_is_measured_and_flagged_as_no_gpu(tmp_path):
    cuda, path = stubbed_cuda("1.32.0"), save(recurrent_with_a_fallback(), tmp_path)
    flags = ("--python", cuda.python, "--provider", "cuda", "--fail-on", "never")
    report = json_report(path, *flags, cwd=tmp_path, env=cuda.variables)
    assert run_on("cuda", report)["software_device"]
    assert report["placement"]["cuda"]["basis"] == "measured"
    assert report["placement"]["cuda"]["memcpy_count"] == 2


@pytest.mark.parametrize("version", ["1.22.0", "1.32.0"])
def test_each_cuda_option_is_accepted(tmp_path, monkeypatch, version):
    cuda = stubbed_cuda(version)
    for name, value in cuda.variables.items():
        monkeypatch.setenv(name, value)
    evidence = file_evidence(field.thread_pool_workload(), tmp_path)
    situation = Situation(
        evidence.model.facts, machine(), Placement(version, "predicted", True, 0, [])
    )
    tried = [trial.config for trial in get_provider("cuda").options_to_race(situation)]
    advised = SessionConfig("cuda", {"arena_extend_strategy": "kSameAsRequested"})
    configs = [config for config in (*tried, advised) if config.provider_options]
    assert len(configs) == 4

    def starts(config):
        with suppress(WorkerError), Session(worker, tmp_path / "model.onnx", config) as session:
            return "cuda" in session.providers
        return False

    with Worker(Runtime(cuda.python, "python")) as worker:
        assert all(map(starts, configs))
        assert not starts(SessionConfig("cuda", {"no_such_option": "1"}))


def test_the_oldest_release_gives_a_full_report(tmp_path):
    python = python_with("onnxruntime==1.17.3", "numpy<2")
    path = save(field.initializers_as_inputs(), tmp_path)
    report = json_report(path, "--python", python, cwd=tmp_path)
    assert (report["ort_version"], report["runs"][0]["status"]) == ("1.17.3", "ok")
    assert report["measurements"]["profiles"]
    assert all(trial["speedup"] for trial in report["measurements"]["trials"])
    assert report["fix"]["status"] == "available"


def test_the_worker_runs_on_the_oldest_python(tmp_path):
    python = old_python_with("3.9", "onnxruntime==1.19.2")
    path = save(recurrent_with_a_fallback(), tmp_path)
    report = json_report(path, "--python", python, cwd=tmp_path)
    assert report["environment"]["runtime"]["python_version"].startswith("3.9.")
    assert report["measurements"]["profiles"]
    assert all(trial["speedup"] for trial in report["measurements"]["trials"])


def test_the_gpu_check_refuses_a_software_device_unless_it_is_allowed():
    python, variables = software_webgpu()
    command = [sys.executable, "-m", "tools.check_gpu", "--python", python, "--budget", "5"]
    options = {"env": os.environ | variables, "capture_output": True, "text": True}
    assert subprocess.run(command, **options).returncode == 2
    done = subprocess.run([*command, "--allow-software"], **options)
    assert done.stdout.count("| WebGPU | **software, no GPU** |") == 3, done.stderr
    assert done.returncode == 0, done.stdout
