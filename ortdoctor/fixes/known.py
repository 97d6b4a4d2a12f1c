"""What the pipeline takes over from the examination and the experiments."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ortdoctor.schema.measurement import Profile
from ortdoctor.schema.placement import Placement


@dataclass(frozen=True)
class Known:
    """Of the original."""

    placement: Mapping[str, Placement]
    profiles: Sequence[Profile]
    loads: bool = True
    runs_every_scenario: bool = True

    @property
    def operator_shares(self) -> dict[str, float]:
        on_cpu = (profile for profile in self.profiles if profile.provider == "cpu")
        return {cost.op_type: cost.share for profile in on_cpu for cost in profile.operators}
