"""Run ortdoctor under Windows Python in Wine, with the real DirectML wheel. It is not part of CI.

    python -m tools.try_windows FOLDER [MODEL]

Writes one report for each command there, and fails unless they are all written. DirectML's
placement is real, but its device is emulated and most of its kernels fail with 80070057.
"""

import argparse
import shutil
import sys
import tomllib
from pathlib import Path

import onnx

import ortdoctor
from ortdoctor.model.demo import demo_model
from tools.oracles.wine import run_windows_python, windows_path

_PROJECT = Path(__file__).parents[1] / "pyproject.toml"
_LOG = Path(__file__).parents[1] / "tests" / "support" / "logs" / "cuda-1.32.0.log"


def run_command(name: str, arguments: list[str], folder: Path) -> None:
    page = folder / f"{name}.html"
    page.unlink(missing_ok=True)
    packages = tomllib.loads(_PROJECT.read_text(encoding="utf-8"))["project"]["dependencies"]
    output = ["--report" if name == "fix" else "-o", windows_path(page)]
    done = run_windows_python(["-m", "ortdoctor", name, *arguments, *output], packages=packages)
    print(f"== ortdoctor {name}: exit {done.returncode}\n{done.stdout}{done.stderr}")
    if not page.exists():
        sys.exit(f"ortdoctor {name} wrote no report.")
    report = ortdoctor.load_report(page)
    if name == "check" and not any(run.provider == "directml" for run in report.runs):
        sys.exit("DirectML was not tried.")


def main() -> None:
    parser = argparse.ArgumentParser(description="Run ortdoctor under Windows Python in Wine.")
    parser.add_argument("folder", type=Path, help="where the reports are written")
    parser.add_argument("model", type=Path, nargs="?", help="by default, the demo model")
    given = parser.parse_args()

    model = given.folder / "mes modèles" / "réseau 1.onnx"  # Windows users have such paths.
    model.parent.mkdir(parents=True, exist_ok=True)
    if given.model:
        shutil.copyfile(given.model, model)
    else:
        onnx.save(demo_model(), model)

    commands = {
        "env": [],
        "check": [windows_path(model)],
        "triage": [windows_path(_LOG)],
        "fix": [windows_path(model), "-o", windows_path(model.with_stem("réparé")), "--simplify"],
    }
    for name, arguments in commands.items():
        run_command(name, arguments, given.folder)


if __name__ == "__main__":
    main()
