"""ORT's packages, and the native libraries that they need."""

from collections.abc import Iterator

from ortdoctor.checks.registry import Observation, rule
from ortdoctor.schema.environment import (
    CUBLAS,
    CUDA,
    CUDNN,
    DIRECTML,
    SYSTEM_DIRECTML,
    Environment,
    Library,
)
from ortdoctor.schema.evidence import Evidence
from ortdoctor.schema.finding import Remedy
from ortdoctor.schema.releases import release_of
from ortdoctor.schema.words import listed

_CPU_PACKAGE = "onnxruntime"
_FIRST_WITH_CUDA_EXTRAS = (1, 21)
_SHIP_DIRECTML = "Put the DirectML.dll that came with your ORT package beside the program."


@rule("conflicting-runtimes")
def overwritten_package(evidence: Evidence) -> Iterator[Observation]:
    environment = evidence.environment
    if not environment or len(names := environment.runtime_packages) < 2:
        return
    wanted = next((name for name in names if name != _CPU_PACKAGE), _CPU_PACKAGE)
    yield Observation(
        f"{listed([f'{name} {environment.packages[name]}' for name in names])} are installed "
        "into the same folder, so only the last one installed is whole. A GPU provider can "
        "vanish without a word.",
        remedy=_reinstall(names, wanted),
        cost=10,
    )


@rule("broken-runtime")
def failed_import(evidence: Evidence) -> Iterator[Observation]:
    environment = evidence.environment
    if not environment or not environment.import_problem:
        return
    message, remedy = _why_import_fails(environment.import_problem, environment.runtime_packages)
    yield Observation(message, basis="measured", quote=environment.import_problem, remedy=remedy)


def _why_import_fails(problem: str, installed: list[str]) -> tuple[str, Remedy]:
    if not installed:
        return (
            "This Python cannot import onnxruntime, and has no package that holds it.",
            Remedy("Install one ORT package there, or name another Python with `--python`."),
        )
    if "libcu" in problem:
        return (
            "This build of onnxruntime needs the CUDA libraries even to be imported.",
            Remedy("Install that CUDA version, or another release of onnxruntime-gpu."),
        )
    if "numpy" in problem.lower() or "_ARRAY_API" in problem:
        return (
            "onnxruntime cannot be imported with the numpy that this Python has.",
            Remedy("Install numpy there. ORT before 1.19 needs `numpy<2`."),
        )
    if "DLL load failed" in problem:
        return (
            "onnxruntime cannot be imported, as Windows cannot load a library that it needs.",
            Remedy("Install the current Microsoft Visual C++ Redistributable."),
        )
    return (
        f"{installed[-1]} is installed but cannot be imported. Often that is because removing "
        "another ORT package deletes the files that the two shared.",
        _reinstall(installed, installed[-1]),
    )


def _reinstall(names: list[str], wanted: str) -> Remedy:
    return Remedy(
        f"In that Python, run `pip uninstall -y {' '.join(names)}` and then `pip install {wanted}`."
    )


@rule("cuda-library-mismatch")
def cuda_libraries(evidence: Evidence) -> Iterator[Observation]:
    environment = evidence.environment
    if not environment or "cuda" not in evidence.providers:
        return
    status = next((status for status in environment.providers if status.provider == "cuda"), None)
    cuda = _lacking(environment, CUDA) or _lacking(environment, CUBLAS)
    if status and status.starts and cuda:
        return  # They lie where only the loader looks, such as on a conda build's own path.
    if not (lacking := [library for library in (cuda, _lacking(environment, CUDNN)) if library]):
        return
    needs = listed([f"{library.name} {library.needed}" for library in lacking])
    has = listed([f"{lib.name} {v}" for lib in lacking for v in lib.found + lib.in_packages])
    yield Observation(
        f"This onnxruntime-gpu needs {needs}, and "
        + (f"only {has} can be found." if has else "the loader's path holds no such library."),
        severity="warning" if status or environment.import_problem else "note",
        provider="cuda",
        remedy=Remedy(_cuda_advice(environment)),
        cost=10,
    )


def _cuda_advice(environment: Environment) -> str:
    advice = "Install those major versions, and add their folders to PATH or LD_LIBRARY_PATH."
    if release_of(environment.packages.get("onnxruntime-gpu", "")) >= _FIRST_WITH_CUDA_EXTRAS:
        advice += (
            " Or run `pip install onnxruntime-gpu[cuda,cudnn]`, and call "
            "`onnxruntime.preload_dlls()` before the first session."
        )
    return advice


@rule("cuda-library-mismatch")
def cuda_only_in_packages(evidence: Evidence) -> Iterator[Observation]:
    hidden = [
        library.name
        for library in (evidence.environment.libraries if evidence.environment else ())
        if library.needed in library.in_packages and library.needed not in library.found
    ]
    if hidden and "cuda" in evidence.providers:
        yield Observation(
            f"The only suitable copy of {listed(hidden)} is in a Python package, where the "
            "loader does not look by itself.",
            severity="note",
            provider="cuda",
            remedy=Remedy(
                "Call `onnxruntime.preload_dlls()` (ORT 1.21 or later), or import torch, before "
                "the first session."
            ),
        )


def _lacking(environment: Environment, name: str) -> Library | None:
    for library in environment.libraries:
        if library.name == name and library.needed:
            return None if library.needed in library.found + library.in_packages else library
    return None


@rule("old-directml-library")
def old_directml(evidence: Evidence) -> Iterator[Observation]:
    if not evidence.environment or "directml" not in evidence.providers:
        return
    libraries = {library.name: library for library in evidence.environment.libraries}
    in_use, system = libraries.get(DIRECTML), libraries.get(SYSTEM_DIRECTML)
    if not in_use or not in_use.needed:
        return
    oldest = release_of(in_use.needed)
    if not in_use.found or release_of(in_use.found[0]) < oldest:
        found = f"DirectML.dll {in_use.found[0]}" if in_use.found else "no DirectML.dll"
        yield Observation(
            f"ORT finds {found}, and needs {in_use.needed} or later. Sessions can crash as "
            "they start.",
            provider="directml",
            remedy=Remedy(
                f"Reinstall onnxruntime-directml. For another language: {_SHIP_DIRECTML}"
            ),
        )
    elif system and release_of(system.found[0]) < oldest:
        yield Observation(
            f"Windows' own DirectML.dll is {system.found[0]}, which is too old for ORT. This "
            "Python has a newer one, but a C# or C++ program that ships none loads the old one.",
            severity="note",
            provider="directml",
            remedy=Remedy(_SHIP_DIRECTML),
        )
