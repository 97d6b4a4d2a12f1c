"""The GPU that a session gets, and the memory that it has."""

from collections.abc import Iterator

from ortdoctor.checks.registry import Observation, rule
from ortdoctor.schema.environment import Adapter, Environment
from ortdoctor.schema.evidence import Evidence
from ortdoctor.schema.finding import Remedy
from ortdoctor.schema.measurement import SessionConfig
from ortdoctor.schema.words import size

_LITTLE_AVAILABLE_BYTES = 1_000_000_000
_LITTLE_SHARED_BYTES = 8 << 30


def _integrated_default(environment: Environment, evidence: Evidence) -> Adapter | None:
    """The adapter that DirectML takes by default, if it is an integrated one."""
    if "directml" not in evidence.providers or not environment.system.startswith("Windows"):
        return None
    return next((adapter for adapter in environment.adapters[:1] if adapter.integrated), None)


@rule("integrated-gpu")
def integrated_gpu(evidence: Evidence) -> Iterator[Observation]:
    environment = evidence.environment
    if not environment or not (default := _integrated_default(environment, evidence)):
        return
    message = f"DirectML's default device is {default.name}, an integrated GPU"
    discrete = next((a for a in environment.adapters if a.integrated is False), None)
    if discrete is None:
        yield Observation(
            f"{message}. It shares the CPU's memory and power, and is often no faster.",
            severity="note",
            provider="directml",
            remedy=Remedy("Time it against the CPU, after a warm-up, before you rely on it."),
        )
        return
    in_use = any(status.provider == "directml" for status in environment.providers)
    yield Observation(
        f"{message}, although the machine also has {discrete.name}.",
        severity="warning" if in_use else "note",
        provider="directml",
        remedy=Remedy(
            f"Set the provider's `device_id` to {discrete.index}.",
            config=SessionConfig("directml", {"device_id": str(discrete.index)}),
        ),
        cost=3,
    )


@rule("low-memory")
def low_memory(evidence: Evidence) -> Iterator[Observation]:
    if not (environment := evidence.environment):
        return
    available, total = environment.available_memory_bytes, environment.memory_bytes
    peak = max((run.peak_memory_bytes or 0 for run in evidence.runs), default=0)
    needed = peak or (evidence.model.facts.weight_bytes if evidence.model else 0)
    state = f"{size(available)} of the machine's {size(total)} is available"
    remedy = Remedy("Close other programs, or use a smaller model or batch.")
    if needed > available:
        yield Observation(
            f"The model needs at least {size(needed)}, and only {state}.",
            # A review without a run is often made far from the machine that will serve.
            severity="warning" if evidence.runs and not evidence.options.static else "note",
            remedy=remedy,
            cost=5,
        )
    elif available < _LITTLE_AVAILABLE_BYTES:
        yield Observation(f"Only {state}, so runs can stall.", severity="note", remedy=remedy)
    elif total <= _LITTLE_SHARED_BYTES and _integrated_default(environment, evidence):
        message = f"Only {state}, and the integrated GPU takes its memory from that."
        yield Observation(message, severity="note", remedy=remedy)
