"""Runs an installer for ortdoctor, and clears up after it however ortdoctor ends.

    python installer.py FOLDER COMMAND...

The command's temporary files and its errors go into the folder, and its exit status is printed.
Once standard input closes, the command is stopped and the folder is removed.
"""

import os
import shutil
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

import psutil

ERRORS = "errors.txt"
_TIMEOUT_S = 900


def supervise(folder: Path, command: list[str]) -> None:
    folder.mkdir()
    try:
        with (folder / ERRORS).open("wb") as errors:
            child = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=errors,
                env=os.environ | dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(folder)),
            )
        threading.Thread(target=_print_status, args=(child,), daemon=True).start()
        sys.stdin.read()
    finally:
        started = psutil.Process().children(recursive=True)
        for process in started:
            with suppress(psutil.Error):
                process.kill()
        psutil.wait_procs(started, timeout=5)
        shutil.rmtree(folder, ignore_errors=True)


def _print_status(child: subprocess.Popen[bytes]) -> None:
    try:
        status = str(child.wait(_TIMEOUT_S))
    except subprocess.TimeoutExpired:
        status = "timeout"
    with suppress(OSError):  # Nobody is listening any more.
        os.write(sys.stdout.fileno(), f"{status}\n".encode())


if __name__ == "__main__":
    supervise(Path(sys.argv[1]), sys.argv[2:])
