"""CUDA and cuDNN libraries that do not match the runtime."""

from collections.abc import Iterator

from ortdoctor.checks.environment.provider_not_active import install_advice
from ortdoctor.checks.evidence import Evidence
from ortdoctor.checks.messages import explains
from ortdoctor.checks.registry import Observation, rule
from ortdoctor.providers.cuda import CUBLAS, CUDA, CUDNN
from ortdoctor.releases import release_of
from ortdoctor.schema.environment import Environment, Library
from ortdoctor.schema.finding import Remedy
from ortdoctor.schema.log import LogMessage
from ortdoctor.words import listed

_FIRST_WITH_CUDA_EXTRAS = (1, 21)
_BROKEN_EXTRAS = ("1.27.0",)  # They name packages that PyPI does not have.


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
    version = environment.packages.get("onnxruntime-gpu", "")
    if release_of(version) >= _FIRST_WITH_CUDA_EXTRAS:
        upgrade = " --upgrade" if version in _BROKEN_EXTRAS else ""
        advice += (
            f" Or run `pip install{upgrade} onnxruntime-gpu[cuda,cudnn]`, and call "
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


@explains("cuda-library", "cuda-library-mismatch")
def cuda_library(message: LogMessage, evidence: Evidence) -> Observation:
    return Observation(
        f"{message.values['library']} cannot be loaded.",
        provider="cuda",
        remedy=Remedy(install_advice("cuda", message, evidence)),
        cost=10,
    )
