"""How reading and redaction grow with their input.

    python -m tools.benchmarks.scaling

Each is run at one size and at four times that, so a ratio near 4 is linear and one near 1 is flat.
"""

import json
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from ortdoctor.ort.logs.reading import read_sessions
from ortdoctor.report.redaction import redacted
from ortdoctor.schema.finding import Finding
from ortdoctor.schema.report import Report

_GROWTH = 4
_REPEATS = 3
_LINE = "2025-03-01 10:00:00.1000000 [V:onnxruntime:, bfc_arena.cc:317 Extend] Extended by 1024.\n"
_PEAK = """
import pathlib, sys
from ortdoctor.ort.logs.reading import read_sessions
read_sessions(pathlib.Path(sys.argv[1]))
status = pathlib.Path("/proc/self/status").read_text()
print(status.split("VmHWM:")[1].split()[0])
"""


def wrapped_profile_s(folder: Path, megabytes: float) -> float:
    details = {"op_name": "Conv", "provider": "CPUExecutionProvider", "output_size": "64"}
    event = {"cat": "Node", "dur": 5, "ts": 1, "name": "/a/Conv_kernel_time", "args": details}
    line = f"{json.dumps(event)},"
    rows = "\n".join(re.findall(".{1,80}", line)) + "\n"
    path = folder / "profile.json"
    path.write_text(f"[\n{rows * int(megabytes * 1e6 / len(rows))}]", encoding="utf-8")
    return _least_s(partial(read_sessions, path))


def wrapped_errors_s(folder: Path, megabytes: float) -> float:
    error = (
        "Fail: [ONNXRuntimeError] : 1 : FAIL : Non-zero status code returned while\n"
        "running Conv node. Name:'a' Status Message: Invalid input shape: {2,2}\n"
        "handled request 7\n"
    )
    path = folder / "errors.log"
    path.write_text(error * int(megabytes * 1e6 / len(error)), encoding="utf-8")
    return _least_s(partial(read_sessions, path))


def redaction_s(count: float) -> float:
    """Of a report with so many names, and a message for every tenth."""
    names = [f"/block.{number}/Conv" for number in range(int(count))]
    findings = [
        Finding("logged-error", "error", "measured", "", quote=f"It failed at {name} again.")
        for name in names[::10]
    ]
    findings[0].nodes = names
    report = Report(
        tool_version="", kind="triage", created="", command=[], verdict="", findings=findings
    )
    return _least_s(partial(redacted, report))


def log_peak_mb(folder: Path, megabytes: float) -> float:
    """The peak memory of a process that reads such a log. Needs Linux."""
    path = folder / "app.log"
    with path.open("w", encoding="utf-8") as file:
        file.writelines(_LINE for _ in range(int(megabytes * 1e6 / len(_LINE))))
    return int(subprocess.check_output([sys.executable, "-c", _PEAK, path], cwd=folder)) / 1000


def _least_s(work: Callable[[], object]) -> float:
    times = []
    for _ in range(_REPEATS):
        began = time.process_time()
        work()
        times.append(time.process_time() - began)
    return min(times)


def main() -> None:
    print(f"| Case | Size | Figure | At {_GROWTH}x the size | Ratio |\n|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        cases: list[tuple[str, Callable[[float], float], float, str, str]] = [
            ("A console-wrapped profile", partial(wrapped_profile_s, folder), 1.5, "MB", "s"),
            ("A log of wrapped errors", partial(wrapped_errors_s, folder), 0.5, "MB", "s"),
            ("`--redact`", redaction_s, 5000, "names", "s"),
            ("Peak memory on a log", partial(log_peak_mb, folder), 50, "MB", "MB"),
        ]
        for title, measure, size, of, unit in cases:
            small, large = measure(size), measure(size * _GROWTH)
            figures = f"{small:.3g} {unit} | {large:.3g} {unit} | {large / small:.1f}"
            print(f"| {title} | {size:,} {of} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
