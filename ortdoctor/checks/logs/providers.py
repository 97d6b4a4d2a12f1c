"""Logged faults of a provider or its device."""

from collections.abc import Iterator

from ortdoctor.checks.logs.logged import explains, logged
from ortdoctor.checks.registry import Observation, rule
from ortdoctor.schema.evidence import Evidence
from ortdoctor.schema.finding import Remedy
from ortdoctor.schema.log import LogMessage
from ortdoctor.schema.measurement import SessionConfig
from ortdoctor.schema.providers import provider_label
from ortdoctor.schema.releases import cuda_needed
from ortdoctor.schema.words import counted, listed_names

_LOADER_PATH = "and add their folders to PATH or LD_LIBRARY_PATH"
_MOST_HARMLESS_PARTITIONS = 3


def _cuda_versions(message: LogMessage, evidence: Evidence) -> str:
    """The log's own word on what is needed comes before the table's."""
    stated = (message.values.get("cuda"), message.values.get("cudnn"))
    needed = stated if all(stated) else evidence.release and cuda_needed(evidence.release)
    if not needed:
        return "the major versions of CUDA and cuDNN that this ORT was built for"
    return f"CUDA {needed[0]} and cuDNN {needed[1]}"


@explains("provider-failed", "provider-not-active")
def provider_failed(message: LogMessage, evidence: Evidence) -> Observation:
    provider, library = message.values["provider"], message.values.get("library")
    label = provider_label(provider)
    cause = f"{library} cannot be loaded" if library else "a library or the driver is missing"
    needs = _cuda_versions(message, evidence) if provider == "cuda" else f"{label}'s libraries"
    return Observation(
        f"{label} did not start, because {cause}. A program that carries on runs without it.",
        provider=provider,
        remedy=Remedy(f"Install {needs}, {_LOADER_PATH}. `ortdoctor env` checks a machine."),
        cost=10,
    )


@explains("provider-absent", "provider-not-active")
def provider_absent(message: LogMessage, _: Evidence) -> Observation:
    provider = message.values["provider"]
    return Observation(
        f"The program asked for {provider_label(provider)}, which the ORT library that it "
        "loaded does not have. Often the CPU package has overwritten the GPU package.",
        provider=provider,
        remedy=Remedy(
            "Remove every ORT package, from pip or NuGet, and install the right one only."
        ),
        cost=10,
    )


@rule("provider-not-active")
def cpu_only(evidence: Evidence) -> Iterator[Observation]:
    placed = [session.providers for session in evidence.logs if session.providers]
    explained = logged(evidence, "provider-failed") or logged(evidence, "provider-absent")
    if explained or not placed or any(providers != ["cpu"] for providers in placed):
        return
    expected = [provider for provider in evidence.options.providers if provider != "cpu"]
    yield Observation(
        "Every node ran on the CPU, and no error says why. If a GPU was meant to be used, the "
        "program probably never asked for it.",
        basis="measured",
        severity="warning" if expected else "note",
        provider=next(iter(expected), None),
        remedy=Remedy(
            "Append the provider to the session's options: installing its package is not enough. "
            "ML.NET never selects DirectML, and uses CUDA only with a `gpuDeviceId`."
        ),
    )


@explains("cuda-library", "cuda-library-mismatch")
def cuda_library(message: LogMessage, evidence: Evidence) -> Observation:
    return Observation(
        f"{message.values['library']} cannot be loaded.",
        provider="cuda",
        remedy=Remedy(f"Install {_cuda_versions(message, evidence)}, {_LOADER_PATH}."),
        cost=10,
    )


@explains("gpu-architecture", "cuda-library-mismatch")
def gpu_architecture(_: LogMessage, __: Evidence) -> Observation:
    return Observation(
        "This build of ORT, or of a CUDA library, holds no code for the GPU's architecture.",
        severity="error",
        provider="cuda",
        remedy=Remedy("Use a newer build for a new GPU, or an older one for an old GPU."),
    )


@explains("cudnn-fallback", "cudnn-fallback-mode")
def cudnn_fallback(message: LogMessage, _: Evidence) -> Observation:
    return Observation(
        f"cuDNN ran {counted(len(message.names) or message.count, 'convolution')} on its "
        "fallback engines. Since ORT 1.20, that is what the search mode `DEFAULT` selects.",
        provider="cuda",
        nodes=message.names,
        remedy=Remedy(
            "Set `cudnn_conv_algo_search` to `HEURISTIC`. If the input's shape changes on nearly "
            "every run, time both: `DEFAULT` can then be the faster.",
            config=SessionConfig("cuda", {"cudnn_conv_algo_search": "HEURISTIC"}),
        ),
        cost=10,
    )


@explains("directml-argument", "directml-invalid-argument")
def directml_argument(message: LogMessage, _: Evidence) -> Observation:
    subject = f"the node {listed_names(message.names)}" if message.names else "an operator"
    return Observation(
        f"DirectML refused {subject} with 80070057, an invalid argument. The code has many "
        "causes, such as a shape, a rank or a type that the operator or the driver cannot take.",
        provider="directml",
        nodes=message.names,
        remedy=Remedy(
            "Run the same inputs on the CPU, whose errors name a bad shape. If they work there, "
            "update the driver, and set the optimization level to `ORT_DISABLE_ALL` so that the "
            "error names one node. Then export that part in another form."
        ),
    )


@explains("device-lost", "directml-device-lost")
def device_lost(message: LogMessage, _: Evidence) -> Observation:
    return Observation(
        "Windows reset or removed the GPU during a run. The session cannot be used again.",
        provider="directml",
        nodes=message.names,
        remedy=Remedy(
            "Use a smaller input, so that no step holds the GPU for seconds. Never call `Run` on "
            "one DirectML session from two threads at once. Update the driver."
        ),
    )


@explains("graph-capture", "cuda-graph-blockers")
def graph_capture(message: LogMessage, _: Evidence) -> Observation:
    cause = "has If, Loop or Scan" if "control flow" in message.text else "leaves nodes on the CPU"
    return Observation(
        f"The session was refused, as it asks for graph capture and the model {cause}.",
        severity="error",
        remedy=Remedy("Turn graph capture off. `ortdoctor MODEL --static` lists what blocks it."),
    )


@rule("many-partitions")
def many_partitions(evidence: Evidence) -> Iterator[Observation]:
    splits = [m for session in evidence.logs for m in session.messages if m.kind == "partitions"]
    worst = max(splits, key=lambda message: int(message.values["found"]), default=None)
    if worst and (count := int(worst.values["found"])) > _MOST_HARMLESS_PARTITIONS:
        provider, values = worst.values["provider"], worst.values
        yield Observation(
            f"{provider_label(provider)} takes {values['supported']} of {values['nodes']} nodes, "
            f"in {count:,} separate pieces. The data returns to the CPU between each two.",
            basis="measured",
            provider=provider,
            quote=worst.text,
            extent=count,
            remedy=Remedy(
                "Time the CPU provider alone, which often wins. Fixed shapes "
                "(`ortdoctor fix --freeze`) and a float model let the provider take more."
            ),
            cost=5,
        )
