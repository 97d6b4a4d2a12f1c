"""Everything that was gathered, before any of it is judged."""

from dataclasses import dataclass, field

from ortdoctor.schema.environment import Environment
from ortdoctor.schema.finding import NotChecked
from ortdoctor.schema.fix import FixOutcome
from ortdoctor.schema.graph import Graph
from ortdoctor.schema.log import LoggedSession
from ortdoctor.schema.measurement import Failure, Measurements, Run
from ortdoctor.schema.model import Model
from ortdoctor.schema.options import Options
from ortdoctor.schema.placement import CpuNode, Placement
from ortdoctor.schema.releases import Limits, Release, release_of


@dataclass
class Evidence:
    options: Options = field(default_factory=Options)
    limits: Limits | None = None
    """Of the release under review. None only for logs that do not name theirs."""
    model: Model | None = None
    optimized: Graph | None = None
    """After ORT's basic optimizations, if a runtime loaded the model."""
    executed: Graph | None = None
    """As the CPU provider ran it, after all fusions, if it was profiled."""
    load_failure: Failure | None = None
    """Why the CPU provider could not create a session."""
    missing_kernels: list[CpuNode] = field(default_factory=list)
    """Nodes for which the CPU provider's table has no kernel."""
    placement: dict[str, Placement] = field(default_factory=dict)
    environment: Environment | None = None
    runs: list[Run] = field(default_factory=list)
    measurements: Measurements = field(default_factory=Measurements)
    fix: FixOutcome | None = None
    logs: list[LoggedSession] = field(default_factory=list)
    not_checked: list[NotChecked] = field(default_factory=list)
    complete: bool = True
    """False once a measurement was started and could not be finished."""

    @property
    def release(self) -> Release | None:
        return release_of(self.limits.ort_version) if self.limits else None

    @property
    def providers(self) -> tuple[str, ...]:
        """Where the model will be deployed."""
        return self.options.reviewed_providers
