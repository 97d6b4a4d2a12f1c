"""A Python in which onnxruntime-gpu believes that it has a GPU. Needs Linux x86-64 and gcc.

The NVIDIA libraries are stubs, so ORT's optimizers, partitioner and copy insertion are the real
ones, and its outputs and timings mean nothing. Sessions load; most with a Conv do not run.
"""

import hashlib
import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from ortdoctor.releases import release_of
from tools.cache import python_with

_HANDWRITTEN = Path(__file__).with_name("cuda_stubs.c")
# Some releases open these at run time, so their headers do not name them.
_OPENED_LATE = {"libcuda.so.1", "libcudnn.so.9", "libcufft.so.12"}


@dataclass(frozen=True)
class StubbedCuda:
    python: Path
    variables: dict[str, str]
    """To add to the environment of any process that starts that Python."""

    def run(self, *arguments: str | Path) -> None:
        subprocess.run([self.python, *arguments], env=os.environ | self.variables, check=True)


def numpy_pin(version: str) -> list[str]:
    """Old wheels do not say that they need numpy 1."""
    return ["numpy<2"] if release_of(version) < (1, 19) else []


def stubbed_cuda(version: str) -> StubbedCuda:
    """The cached environment of this onnxruntime-gpu release, such as "1.32.0"."""
    python = python_with(f"onnxruntime-gpu=={version}", *numpy_pin(version))
    home = python.parent.parent
    key = hashlib.sha256(_HANDWRITTEN.read_bytes()).hexdigest()[:12]
    stubs = home / f"stubs-{key}"
    with FileLock(stubs.with_suffix(".lock")):
        if not (stubs / "ready").exists():
            stubs.mkdir(exist_ok=True)
            _build(next(home.glob("lib/*/site-packages/onnxruntime/capi")), stubs)
            (stubs / "ready").touch()
    return StubbedCuda(python, {"LD_LIBRARY_PATH": str(stubs), "ORT_DISABLE_TELEMETRY": "1"})


def _build(binaries: Path, target: Path) -> None:
    """Compile one stub for each NVIDIA library that the wheel uses."""
    provider = binaries / "libonnxruntime_providers_cuda.so"
    users = [provider, *binaries.glob("libonnxruntime_providers_tensorrt.so")]
    headers = subprocess.check_output(["readelf", "-d", *users], text=True)
    cuda_major = re.findall(r"libcudart\.so\.(\d+)", headers)[0]
    source, code, versions = target / "stubs.c", target / "stubs.o", target / "versions.map"
    source.write_text(_source(users), encoding="utf-8")
    defines = f"-DCUDA_MAJOR={cuda_major}"
    subprocess.run(["gcc", "-c", "-fPIC", defines, source, "-o", code], check=True)
    for library in {*re.findall(r"NEEDED.*\[(lib(?:cu|nv)[^]]+)", headers), *_OPENED_LATE}:
        # NVIDIA tags each symbol with its library's name.
        versions.write_text(f"{library} {{ global: *; }};", encoding="utf-8")
        link = f"-Wl,-soname,{library},--version-script,{versions}"
        subprocess.run(["gcc", "-shared", link, code, "-o", target / library], check=True)


def _source(users: list[Path]) -> str:
    imports = subprocess.check_output(["nm", "-D", "--undefined-only", *users], text=True)
    linked = re.findall(r" U ((?:_*cu|nv|create|getInfer|getPlugin|initLibNv)\w+)", imports)
    looked_up = re.findall(rb"\0(cu(?:dnn|fft)?[A-Z]\w+)(?=\0)", users[0].read_bytes())
    handwritten = _HANDWRITTEN.read_text(encoding="utf-8")
    others = {*linked, *map(bytes.decode, looked_up)} - set(re.findall(r"\w+", handwritten))
    return handwritten + "".join(f"long {name}(void) {{ return 0; }}\n" for name in sorted(others))
