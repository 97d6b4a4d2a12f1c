"""The package, installed outside the checkout as users install it."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.external

ROOT = Path(__file__).parent.parent
UV = (sys.executable, "-m", "uv", "--quiet")


def run(*command, cwd, **variables):
    env = os.environ | {name: str(value) for name, value in variables.items()}
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run(*UV, "build", "--out-dir", folder, cwd=ROOT)  # Through the sdist, so that is tested too.
    return next(folder.glob("*.whl"))


@pytest.fixture
def environment(tmp_path):
    """Installs into a new environment, in a folder with a space and an accent."""
    home = tmp_path / "caf\u00e9 env"
    run(*UV, "venv", "--python", sys.executable, home, cwd=tmp_path)
    programs = home / ("Scripts" if sys.platform == "win32" else "bin")

    def install(requirement):
        run(*UV, "pip", "install", "--python", home, requirement, cwd=tmp_path)
        return programs

    yield install
    shutil.rmtree(home)


def main_job(programs, folder):
    command = (programs / "ortdoctor", "demo", "--html", "--json", "--budget", "2")
    done = run(*command, cwd=folder, ORTDOCTOR_CACHE=folder / "cache")
    report = json.loads(done.stdout)
    assert report["runs"][0]["status"] == "ok"
    assert report["placement"]["directml"]["cpu_nodes"]
    assert (folder / "ortdoctor-demo.ortdoctor.html").is_file()
    return report["environment"], done.stderr


def test_the_wheel_without_an_extra_sets_up_a_private_runtime_once(wheel, environment, tmp_path):
    programs = environment(wheel)
    found, messages = main_job(programs, tmp_path)
    assert found["runtime"]["origin"] == "private"
    assert "Installing a private CPU build" in messages
    assert "Installing" not in main_job(programs, tmp_path)[1]


def test_a_git_url_with_the_cpu_extra_uses_that_runtime(environment, tmp_path):
    programs = environment(f"ortdoctor[cpu] @ git+{ROOT.as_uri()}")
    assert main_job(programs, tmp_path)[0]["runtime"]["origin"] == "installed"


def test_installing_beside_the_gpu_wheel_leaves_it_intact(wheel, environment, tmp_path):
    environment("onnxruntime-gpu==1.32.0")
    found, _ = main_job(environment(wheel), tmp_path)
    assert found["runtime_packages"] == ["onnxruntime-gpu"]
    assert "CUDAExecutionProvider" in found["runtime"]["providers"]
