"""Run ortdoctor on the real OpenVINO provider, with the CPU as its device. It is not part of CI.

    python -m tools.try_openvino FOLDER [MODEL]

Writes openvino.html there, and fails unless OpenVINO was active and timed.
"""

import argparse
import subprocess
import sys
from pathlib import Path

import ortdoctor
from tools.cache import python_with

_WHEEL = "onnxruntime-openvino==1.24.1"


def main() -> None:
    parser = argparse.ArgumentParser(description="Run ortdoctor on the OpenVINO provider.")
    parser.add_argument("folder", type=Path, help="where the report is written")
    parser.add_argument("model", type=Path, nargs="?", help="by default, the demo model")
    given = parser.parse_args()
    given.folder.mkdir(parents=True, exist_ok=True)

    page = given.folder / "openvino.html"
    page.unlink(missing_ok=True)
    subject = ["check", str(given.model.absolute())] if given.model else ["demo"]
    flags = ["--python", str(python_with(_WHEEL)), "--provider", "openvino", "-o", page.name]
    subprocess.run([sys.executable, "-m", "ortdoctor", *subject, *flags], cwd=given.folder)

    runs = ortdoctor.load_report(page).runs
    if not any(run.provider == "openvino" and run.median_ms for run in runs):
        sys.exit("OpenVINO was not timed.")


if __name__ == "__main__":
    main()
