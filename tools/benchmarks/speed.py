"""How fast and how small ortdoctor itself is. Run it on an idle Linux machine.

python -m tools.benchmarks.speed [peer] [weights] [nodes]
"""

import shutil
import sys
import tempfile
from pathlib import Path
from statistics import geometric_mean, median

from tools.benchmarks.processes import ortdoctor_command, print_header, print_row, usage
from tools.corpus import CORPUS, corpus_model

_ROUNDS = 5
_PEER = [sys.executable, "-m", "onnxruntime.tools.check_onnx_model_mobile_usability"]
_PLAIN_SESSION = """
import sys, numpy, onnxruntime
session = onnxruntime.InferenceSession(sys.argv[1])
for _ in range(int(sys.argv[2])):
    session.run(None, {"t0": numpy.ones((1, session.get_inputs()[0].shape[1]), "float32")})
"""


def against_the_peer(folder: Path) -> None:
    print_header("Model", "`--static`", "Peer", "Ratio", "Largest process", "Peer's")
    ratios = []
    for name in CORPUS:
        model = shutil.copy(corpus_model(name), folder)  # The peer writes beside the model.
        ours, theirs = [], []
        for _ in range(_ROUNDS):
            ours.append(usage(ortdoctor_command(model, "--static"), folder))
            try:
                theirs.append(usage([*_PEER, str(model)], folder))
            except RuntimeError:
                continue
        seconds, memory = median(run.seconds for run in ours), f"{ours[0].peak_mb:.0f} MB"
        if not theirs:
            print_row(name, f"{seconds:.2f} s", "crashes", "", memory, "")
            continue
        peer = median(run.seconds for run in theirs)
        ratios.append(seconds / peer)
        cells = (f"{peer:.2f} s", f"{ratios[-1]:.2f}", memory, f"{theirs[0].peak_mb:.0f} MB")
        print_row(name, f"{seconds:.2f} s", *cells)
    print_row("Geometric mean", "", "", f"{geometric_mean(ratios):.2f}", "", "")


def with_huge_weights(folder: Path) -> None:
    print_header("Model", "`--static`", "Its memory", "Full run's memory", "A plain session's")
    for kind, title in (("inline", "1.5 GB inline"), ("external", "3 GB external")):
        model = _generated(kind, folder)
        static = usage(ortdoctor_command(model, "--static"), folder, watch=True)
        full = usage(ortdoctor_command(model), folder, watch=True)
        plain = usage([sys.executable, "-c", _PLAIN_SESSION, str(model), "3"], folder)
        memories = (max(run.total_mb, run.peak_mb) for run in (static, full, plain))
        print_row(title, f"{static.seconds:.1f} s", *(f"{mb:,.0f} MB" for mb in memories))


def with_many_nodes(folder: Path) -> None:
    print_header("Nodes", "`--static --html`", "A plain session", "Largest process", "Page")
    for count in (10_000, 30_000, 100_000):
        model, page = _generated(str(count), folder), folder / "page.html"
        ours = usage(ortdoctor_command(model, "--static", "--html", "-o", page), folder)
        plain = usage([sys.executable, "-c", _PLAIN_SESSION, str(model), "0"], folder)
        times = (f"{run.seconds:.1f} s" for run in (ours, plain))
        print_row(
            f"{count:,}", *times, f"{ours.peak_mb:.0f} MB", f"{page.stat().st_size / 1e6:.2f} MB"
        )


def _generated(kind: str, folder: Path) -> Path:
    path, script = folder / f"{kind}.onnx", Path(__file__).with_name("large_models.py")
    usage([sys.executable, str(script), kind, str(path)], folder)
    return path


if __name__ == "__main__":
    parts = {"peer": against_the_peer, "weights": with_huge_weights, "nodes": with_many_nodes}
    for part in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[part](Path(scratch))
