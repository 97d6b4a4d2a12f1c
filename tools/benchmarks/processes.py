"""Runs a command, and reports its wall time and the memory of its processes. Linux only."""

import os
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

_POLL_S = 0.02


class Usage(NamedTuple):
    seconds: float
    peak_mb: float
    """Of the largest single process."""
    total_mb: float
    """Of all its processes together; 0 unless they were watched."""
    output: str


def ortdoctor_command(*arguments: str | Path) -> list[str]:
    return [sys.executable, "-m", "ortdoctor", *map(str, arguments), "--fail-on", "never"]


def usage(command: Sequence[str], folder: Path, *, watch: bool = False) -> Usage:
    """Watching takes CPU time, so a watched run's time is not for comparing."""
    # A child's peak starts at its parent's size, so the caller must stay small.
    with (folder / "output").open("w+", encoding="utf-8") as output:
        began, total = time.perf_counter(), 0
        variables = os.environ | {"ORT_DISABLE_TELEMETRY": "1"}
        child = subprocess.Popen(command, cwd=folder, env=variables, stdout=output, stderr=output)
        while not (ended := os.wait4(child.pid, os.WNOHANG if watch else 0))[0]:
            total = max(total, _resident_bytes(child.pid))
            time.sleep(_POLL_S)
        seconds, child.returncode = time.perf_counter() - began, ended[1]
        output.seek(0)
        if child.returncode:
            raise RuntimeError(f"{' '.join(command)} failed:\n{output.read()[-1000:]}")
        return Usage(seconds, ended[2].ru_maxrss * 1024 / 1e6, total / 1e6, output.read())


def _resident_bytes(pid: int) -> int:
    with suppress(psutil.Error):
        parent = psutil.Process(pid)
        return sum(one.memory_info().rss for one in (parent, *parent.children(recursive=True)))
    return 0


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(*titles: str) -> None:
    print()
    print_row(*titles)
    print("|" + "---|" * len(titles))
