"""A model that is too large for a runtime with 32-bit addresses, as WebAssembly is."""

from collections.abc import Iterator

from ortdoctor.checks.evidence import Evidence
from ortdoctor.checks.registry import Observation, model_rule
from ortdoctor.model.graph import Model
from ortdoctor.providers.provider import Provider
from ortdoctor.providers.registry import get_provider
from ortdoctor.schema.finding import Remedy, Severity
from ortdoctor.schema.memory import Memory
from ortdoctor.words import size

_SAFE_SHARE = 0.5  # The estimate is for a native process, and this memory never shrinks.
_OUTCOMES = {"note": "fits", "warning": "may not fit", "error": "does not fit"}


@model_rule("browser-memory")
def browser_memory(model: Model, evidence: Evidence) -> Iterator[Observation]:
    average_file = model.facts.file_bytes / (len(model.facts.external_files) or 1)
    for provider in map(get_provider, evidence.providers):
        if provider.address_bytes and evidence.memory:
            yield _of_memory(provider, evidence.memory)
        if 0 < provider.largest_download_bytes < average_file:
            yield Observation(
                f"One of the model's files is above {size(provider.largest_download_bytes)}, the "
                "most that Chrome reads into one ArrayBuffer.",
                severity="warning",
                provider=provider.id,
                remedy=Remedy("Give ORT the file's URL and not its bytes, or split the weights."),
            )


def _of_memory(provider: Provider, memory: Memory) -> Observation:
    need, limit = max(memory.scenarios, key=lambda one: one.peak_bytes), provider.address_bytes
    total = need.peak_bytes - need.process_bytes
    severity: Severity = "note" if total <= _SAFE_SHARE * limit else "warning"
    severity = "error" if need.gpu_bytes > limit else severity  # That one is a lower bound.
    amount = "at least" if memory.unsized_count else "about"
    of_weights = 2 * need.weight_bytes > total
    advice = "Use a quantized or smaller model." if of_weights else "Use a smaller input."
    return Observation(
        f"The model needs {amount} {size(total)}, which {_OUTCOMES[severity]} in the "
        f"{limit >> 30} GiB of {provider.label}.",
        basis="predicted",
        severity=severity,
        provider=provider.id,
        remedy=None if severity == "note" else Remedy(advice),
        cost=10,
        minor=True,
    )
