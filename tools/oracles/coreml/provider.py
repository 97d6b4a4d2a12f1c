"""Asks the real CoreML provider for its partitions, under QEMU. Nothing from Apple is needed.

On Debian: apt-get install qemu-user gcc-aarch64-linux-gnu libc6-dev-arm64-cross, and micromamba.
The provider believes that it is on the newest macOS, and stops before Apple's compiler is called.
"""

import hashlib
import os
import re
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Sequence
from pathlib import Path

from filelock import FileLock

from tools.cache import cache_folder
from tools.oracles.coreml.link import link
from tools.oracles.placed import Placed

_HOST = Path(__file__).with_name("host.c")
_FLAGS = {"NeuralNetwork": 0, "MLProgram": 0x10}
_STATIC_INPUTS = 0x08
_VERDICT = re.compile(r"Operator type: \[(\w+)\] index: \[(\d+)\] name: \[(.*)\] supported: \[(\d)")
_SUMMARY = re.compile(r"by CoreML: (\d+) number of nodes in the graph: (\d+) .* CoreML: (\d+)")
_REMARK = re.compile(r"\[(?:\w+_builder|helper|shape_utils|builder_utils)\.cc:\d+ \w+\] (.*)")


def coreml_placements(
    version: str, options: dict[str, str], models: Sequence[Path]
) -> list[Placed | None]:
    """None for a model that does not load. Only the main graph counts."""
    flags = _FLAGS[options.get("ModelFormat", "NeuralNetwork")]
    flags |= _STATIC_INPUTS * (options.get("RequireStaticInputShapes") == "1")
    qemu = [
        "qemu-aarch64",
        "-L",
        "/usr/aarch64-linux-gnu",
        *map(str, (_host(), _linked(version), flags)),
    ]
    found: list[Placed | None] = []
    while pending := [str(path.resolve()) for path in models[len(found) :]]:
        done = subprocess.run([*qemu, *pending], capture_output=True, text=True, errors="replace")
        *logs, _ = done.stdout.split("END OF MODEL\n")
        found += map(_read, logs)
        found += [None] * (len(logs) < len(pending))  # This one stopped the process.
    return found


def _read(log: str) -> Placed | None:
    if not (summary := _SUMMARY.search(log)):
        return None
    groups = [line.split() for line in re.findall(r"^PARTITION(.*)", log, re.MULTILINE)]
    kept = {index for group in groups for index in group}
    cpu_nodes, reasons, remarks = [], {}, list[str]()
    for line in log.splitlines():
        if verdict := _VERDICT.search(line):
            op_type, index, name, supported = verdict.groups()
            if index not in kept:
                cpu_nodes.append((op_type, name))
                reasons[name] = "Dropped." if supported == "1" else " ".join(remarks[:1])
            remarks = []
        elif (remark := _REMARK.match(line)) and "Apple hardware" not in line:
            remarks.append(remark[1])
    if tuple(map(int, summary.groups())) != (len(groups), len(kept) + len(cpu_nodes), len(kept)):
        raise RuntimeError("The partitions that were read from memory are not CoreML's summary.")
    return Placed(cpu_nodes, 0, len(groups), reasons)


def _host() -> Path:
    host = cache_folder("coreml") / f"host-{hashlib.sha256(_HOST.read_bytes()).hexdigest()[:12]}"
    libraries = ["-Wl,--no-as-needed", "-lm", "-l:libstdc++.so.6"]
    with FileLock(f"{host}.lock"):
        if not host.exists():
            gcc = ["aarch64-linux-gnu-gcc", "-O1", "-rdynamic"]
            subprocess.run([*gcc, "-o", str(host), str(_HOST), *libraries], check=True)
    return host


def _linked(version: str) -> Path:
    folder = cache_folder("coreml") / version
    with FileLock(f"{folder}.lock"), tempfile.TemporaryDirectory() as scratch:
        if not (folder / "plan.txt").exists():
            link(folder, [_cpp_library(), _ort_library(version, Path(scratch))])
    return folder


def _cpp_library() -> Path:
    folder = cache_folder("coreml") / "libcxx"
    library = folder / "lib/libc++.1.0.dylib"
    if not library.exists():
        create = ["micromamba", "create", "-qy", "-p", str(folder), "--platform", "osx-arm64"]
        variables = os.environ | {"CONDA_OVERRIDE_OSX": "14.0"}
        subprocess.run([*create, "-c", "conda-forge", "libcxx=22.1.0"], env=variables, check=True)
    return library


def _ort_library(version: str, scratch: Path) -> Path:
    download = [sys.executable, "-m", "pip", "download", "-q", "--no-deps", "-d", str(scratch)]
    wheel = ["--only-binary=:all:", "--platform", "macosx_14_0_arm64", f"onnxruntime=={version}"]
    subprocess.run([*download, *wheel], check=True)
    with zipfile.ZipFile(next(scratch.glob("*.whl"))) as archive:
        [name] = [n for n in archive.namelist() if n.endswith(f"libonnxruntime.{version}.dylib")]
        return Path(archive.extract(name, scratch))
