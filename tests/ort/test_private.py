import signal
import socket
import sys
import sysconfig

import psutil
import pytest

from ortdoctor.ort.private import private_packages
from ortdoctor.progress import Progress
from tests.support.commands import finish, json_report, ortdoctor, start
from tests.support.models import parse, save


@pytest.fixture
def model(tmp_path):
    return save(parse("g (float[N,4] x) => (float[N,4] y) {y = Relu(x)}"), tmp_path)


@pytest.fixture
def cache(tmp_path):
    return {"ORTDOCTOR_CACHE": tmp_path / "cache"}


def test_no_install_gives_what_needs_no_runtime(model, tmp_path, cache):
    report = json_report(model, "--ort", "1.22.0", "--no-install", cwd=tmp_path, env=cache)
    assert report["runs"][0]["status"] == "skipped"
    assert not report["placement"]["cuda"]["exact"]
    assert not (tmp_path / "cache").exists()


@pytest.mark.parametrize(
    ("asked", "found"), [("1.24.4", "1.24"), ("1.22", "1.22.0"), ("1.24.1", None), ("1.23", None)]
)
def test_an_installed_release_serves_under_any_of_its_names(tmp_path, monkeypatch, asked, found):
    monkeypatch.setenv("ORTDOCTOR_CACHE", str(tmp_path))
    runtimes = tmp_path / "runtimes" / f"{sys.implementation.cache_tag}-{sysconfig.get_platform()}"
    for name, version in {"1.24": "1.24.4", "1.22.0": "1.22.0", "1.23.partial": "1.23.2"}.items():
        (runtimes / name / f"onnxruntime-{version}.dist-info").mkdir(parents=True)
    assert private_packages(asked, False, Progress()) == (found and runtimes / found)


def test_a_release_before_the_oldest_is_approximate(model, tmp_path, cache):
    report = json_report(model, "--ort", "1.11", cwd=tmp_path, env=cache, status=1)
    assert report["findings"][0]["rule"] == "opset-too-new"
    assert "approximate" in report["findings"][0]["message"]


def test_an_index_that_offers_nothing_leaves_a_static_report(model, tmp_path, cache):
    offline = cache | {"PIP_NO_INDEX": "1", "UV_OFFLINE": "1", "UV_NO_CACHE": "1"}
    done = ortdoctor(model, "--ort", "1.22.0", cwd=tmp_path, env=offline)
    assert done.returncode == 0
    assert "only what needs no runtime" in done.stderr
    assert not list((tmp_path / "cache").glob("runtimes/*/1.22.0"))


@pytest.mark.external
def test_concurrent_runs_install_once_over_an_interrupted_install(model, tmp_path, cache):
    flags = (model, "--ort", "1.17", "--budget", "1")
    ortdoctor(*flags, cwd=tmp_path, env=cache | {"PIP_NO_INDEX": "1", "UV_OFFLINE": "1"})
    (folder,) = (tmp_path / "cache" / "runtimes").iterdir()
    (folder / "1.17.partial" / "onnxruntime").mkdir(parents=True)

    runs = [finish(p) for p in [start(*flags, cwd=tmp_path, env=cache) for _ in range(2)]]
    assert [run.returncode for run in runs] == [0, 0]
    assert all("ONNX Runtime 1.17." in run.stdout and "a run" in run.stdout for run in runs)
    assert sum("Installing" in run.stderr for run in runs) == 1


@pytest.mark.external
def test_a_release_that_does_not_exist_is_bad_usage(model, tmp_path, cache):
    done = ortdoctor(model, "--ort", "1.999", cwd=tmp_path, env=cache)
    assert done.returncode == 2
    assert "has no wheel for Python" in done.stderr


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("how", ["SIGINT", "SIGTERM", "SIGHUP", "SIGKILL"])
def test_an_interrupted_install_leaves_no_process_or_folder(model, tmp_path, cache, how):
    (tmp_path / "temp").mkdir()
    with socket.create_server(("127.0.0.1", 0)) as index:  # It never answers.
        index.settimeout(120)
        url = f"http://127.0.0.1:{index.getsockname()[1]}/simple"
        variables = {"PIP_INDEX_URL": url, "UV_DEFAULT_INDEX": url, "no_proxy": "127.0.0.1"}
        variables |= {"TMPDIR": tmp_path / "temp"}
        run = start(
            *(model, "--ort", "1.22.0"),
            cwd=tmp_path,
            env=cache | variables,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        with index.accept()[0]:
            started = psutil.Process(run.pid).children(recursive=True)
            run.send_signal(signal.Signals[how])
            finish(run)
            # An orphan that has ended can stay listed, where nothing reaps it.
            for _ in range(600):
                if not any(map(is_running, started)):
                    break
                psutil.wait_procs(started, timeout=0.1)
            assert started and not any(map(is_running, started))
    assert not list((tmp_path / "temp").iterdir())
    assert not list((tmp_path / "cache").glob("runtimes/*/*/"))


def is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
