"""What the user asked for."""

from dataclasses import dataclass, field
from pathlib import Path

from ortdoctor.schema.providers import DEFAULT_PROVIDERS

CHECK_BUDGET_S = 30.0
FIX_BUDGET_S = 120.0


@dataclass(frozen=True)
class RuntimeOptions:
    python: Path | None = None
    ort: str | None = None
    install: bool = True


@dataclass(frozen=True)
class WorkloadOptions:
    shapes: list[dict[str, tuple[int, ...]]] = field(default_factory=list)
    """One entry per scenario."""
    dims: dict[str, int] = field(default_factory=dict)
    input_files: list[Path] = field(default_factory=list)


@dataclass(frozen=True)
class Options:
    runtime: RuntimeOptions = field(default_factory=RuntimeOptions)
    workload: WorkloadOptions = field(default_factory=WorkloadOptions)
    providers: tuple[str, ...] = ()
    """The providers that the user named; empty when they named none."""
    static: bool = False
    budget_s: float = CHECK_BUDGET_S

    @property
    def reviewed_providers(self) -> tuple[str, ...]:
        return self.providers or DEFAULT_PROVIDERS
