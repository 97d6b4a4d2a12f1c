"""The native libraries that a runtime needs, against those that it would find."""

import mmap
import os
import re
import struct
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from ortdoctor.runtime.environment.installation import Installation
from ortdoctor.runtime.environment.machine import read_setting
from ortdoctor.schema.environment import CUBLAS, CUDA, CUDNN, DIRECTML, SYSTEM_DIRECTML, Library
from ortdoctor.schema.releases import cuda_needed, release_of

# Each captures the major version. CUDA 11's runtime on Windows is cudart64_110.dll.
_FILE_NAMES = {
    CUDA: re.compile(r"(?:libcudart\.so\.|cudart64_)(1\d|\d)", re.IGNORECASE),
    CUBLAS: re.compile(r"(?:libcublasLt\.so\.|cublasLt64_)(\d+)", re.IGNORECASE),
    CUDNN: re.compile(r"(?:libcudnn\.so\.|cudnn64_)(\d+)", re.IGNORECASE),
}
_PACKAGED_FOLDERS = ("nvidia/*/lib", "nvidia/*/bin", "nvidia/*/bin/x86_64", "torch/lib")
_OLDEST_WORKING_DIRECTML = "1.8"
# VS_FIXEDFILEINFO's signature and layout version. The file's own version follows.
_VERSION_RESOURCE = struct.pack("<II", 0xFEEF04BD, 0x10000)


def find_libraries(installation: Installation) -> list[Library]:
    binaries = installation.binaries
    if binaries is None:
        return []
    libraries = []
    if any(binaries.glob("*onnxruntime_providers_cuda.*")):
        libraries += _cuda_libraries(installation, binaries)
    if any("directml" in name for name in installation.runtimes):
        libraries += _directml_libraries(binaries)
    return libraries


def _cuda_libraries(installation: Installation, binaries: Path) -> list[Library]:
    reachable = _file_names([binaries, *_loader_folders()]) + _loader_cache()
    packaged = _file_names(
        folder
        for root in installation.search_path
        for pattern in _PACKAGED_FOLDERS
        for folder in root.glob(pattern)
    )
    cuda, cudnn = _needed_majors(binaries)
    return [
        Library(name, needed, _majors(name, reachable), in_packages=_majors(name, packaged))
        for name, needed in ((CUDA, cuda), (CUBLAS, cuda), (CUDNN, cudnn))
    ]


def _needed_majors(binaries: Path) -> tuple[str | None, str | None]:
    """One release can be built for several CUDA versions, so the build's own word comes first."""
    build = "\n".join(read_setting(path) for path in binaries.glob("*_info.py"))
    stated = dict(re.findall(r"^(\w+) = ['\"]([\d.]+)", build, re.MULTILINE))
    version = stated.get("__version__", "")
    cuda, cudnn = cuda_needed(release_of(version)) or (None, None)
    built_for = stated.get("cuda_version", "").partition(".")[0]
    if not built_for or built_for == cuda:
        return cuda, cudnn
    return built_for, cudnn if release_of(version) >= (1, 19) and built_for != "11" else None


def _loader_folders() -> list[Path]:
    variable = "PATH" if os.name == "nt" else "LD_LIBRARY_PATH"
    return [Path(folder) for folder in os.environ.get(variable, "").split(os.pathsep) if folder]


def _loader_cache() -> str:
    """The names of the libraries that ldconfig knows, among other bytes."""
    with suppress(OSError):
        return Path("/etc/ld.so.cache").read_bytes().decode("latin-1")
    return ""


def _file_names(folders: Iterable[Path]) -> str:
    names = ""
    for folder in folders:
        with suppress(OSError):
            names += "".join(f"{path.name}\n" for path in folder.iterdir())
    return names


def _majors(library: str, file_names: str) -> list[str]:
    return sorted(set(_FILE_NAMES[library].findall(file_names)), key=int)


def _directml_libraries(binaries: Path) -> list[Library]:
    """Windows looks beside ORT first, and falls back to its own copy."""
    shipped = dll_version(binaries / "DirectML.dll")
    system = dll_version(Path(os.environ.get("SYSTEMROOT", "C:/Windows"), "System32/DirectML.dll"))
    in_use = shipped or system
    libraries = [Library(DIRECTML, _OLDEST_WORKING_DIRECTML, [in_use] if in_use else [])]
    if shipped and system:
        libraries.append(Library(SYSTEM_DIRECTML, None, [system]))
    return libraries


def dll_version(path: Path) -> str | None:
    """The first three numbers of a DLL's file version."""
    with (
        suppress(OSError, ValueError, struct.error),
        path.open("rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data,
    ):
        if (start := data.rfind(_VERSION_RESOURCE)) >= 0:
            minor, major, _, patch = struct.unpack_from("<4H", data, start + len(_VERSION_RESOURCE))
            return f"{major}.{minor}.{patch}"
    return None
