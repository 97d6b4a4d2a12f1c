"""Record the verbose logs and the profiles that the tests of `ortdoctor triage` read.

    python -m tools.record_logs

They come from ORT's real CUDA provider on stub libraries, so their timings mean nothing.
"""

import os
import re
import subprocess
import tempfile
from pathlib import Path

import onnx

from tools.oracles.cuda import stubbed_cuda

SAMPLES = Path(__file__).parents[1] / "tests" / "support" / "logs"

_RELEASES = ("1.17.1", "1.32.0")
# A path of the recording machine, and the chatter that makes up most of a verbose log.
_LEFT_OUT = re.compile(rb"site-packages|bfc_arena|graph_transformer")
_SESSION = """
import numpy, onnxruntime
onnxruntime.set_default_logger_severity(0)
options = onnxruntime.SessionOptions()
options.log_severity_level, options.enable_profiling, options.intra_op_num_threads = 0, True, 1
session = onnxruntime.InferenceSession("model.onnx", options, ["CUDAExecutionProvider"])
for _ in range(3):
    session.run(None, {"x": numpy.ones((2, 64, 64), "float32")})
session.end_profiling()
"""


def record(release: str) -> None:
    cuda = stubbed_cuda(release)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        model = onnx.parser.parse_model((SAMPLES / "model.onnxtxt").read_text(encoding="utf-8"))
        onnx.save(model, folder / "model.onnx")
        command, variables = [str(cuda.python), "-c", _SESSION], os.environ | cuda.variables
        done = subprocess.run(command, env=variables, cwd=folder, capture_output=True, check=True)
        lines = [line for line in done.stderr.splitlines(True) if not _LEFT_OUT.search(line)]
        (SAMPLES / f"cuda-{release}.log").write_bytes(b"".join(lines))
        (SAMPLES / f"cuda-{release}.json").write_bytes(next(folder.glob("*.json")).read_bytes())


if __name__ == "__main__":
    for version in _RELEASES:
        record(version)
