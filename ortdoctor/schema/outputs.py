"""What the checks of a model's outputs found."""

from ortdoctor.schema.base import Record
from ortdoctor.schema.measurement import OptimizationLevel, SessionConfig


class OptimizerCause(Record):
    """The least that must be turned off to cure a fault."""

    level: OptimizationLevel
    """The highest optimization level that is free of it, as far as there was time to try."""
    optimizers: list[str]
    """Disabling these cures it at the original level. Empty if no such set was found."""
    config: SessionConfig
    """The cure, as it was seen to work: without these optimizers, or else at this level."""
