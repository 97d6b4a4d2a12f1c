"""The time and memory of `ortdoctor compare`, on a model and its copy with one changed weight.

python -m tools.benchmarks.compare_cost FILE...
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx

from tools.benchmarks.planting import plant, renamed
from tools.benchmarks.processes import ortdoctor_command, print_header, print_row, usage

_PLAIN = """
import json, sys, time, numpy as np, onnxruntime as ort
session = ort.InferenceSession(sys.argv[1])
shapes = dict(zip(session.get_inputs(), json.loads(sys.argv[2])))
types = {"tensor(float)": np.float32, "tensor(int64)": np.int64, "tensor(int32)": np.int32}
for _ in range(3):
    session.run(None, {one.name: np.ones(shape, types[one.type]) for one, shape in shapes.items()})
time.sleep(0.2)
"""


def measure(file: Path, folder: Path) -> None:
    random, other = np.random.default_rng(0), folder / "faulty.onnx"
    fault = plant(onnx.load(file), "weight", random)
    assert fault
    onnx.save(renamed(fault.model, random), other)
    command = ortdoctor_command("compare", file, other, "--json")
    timed, watched = usage(command, folder), usage(command, folder, watch=True)
    report = json.loads(timed.output)
    assert report["comparison"]["first_divergence"]["node"] in fault.nodes
    shapes = json.dumps(list(report["measurements"]["scenarios"][0]["shapes"].values()))
    plain = usage([sys.executable, "-c", _PLAIN, str(file), shapes], folder, watch=True)
    size_mb, beyond_mb = file.stat().st_size / 1e6, watched.total_mb - 2 * plain.total_mb
    memory = (f"{mb:,.0f} MB" for mb in (size_mb, watched.total_mb, 2 * plain.total_mb))
    print_row(file.stem, f"{timed.seconds:.0f} s", *memory, f"{beyond_mb / size_mb:.1f}x")


if __name__ == "__main__":
    print_header("Model", "Time", "File", "All processes", "Two plain sessions", "Beyond them")
    for name in sys.argv[1:]:
        with tempfile.TemporaryDirectory() as scratch:
            measure(Path(name).resolve(), Path(scratch))
