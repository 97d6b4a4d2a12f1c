"""What every model transform looks like to the search that tries it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import onnx_ir as ir

from ortdoctor.schema.releases import NEWEST_KNOWN, Release


@dataclass(frozen=True)
class Target:
    """Where the fixed model has to run."""

    release: Release = NEWEST_KNOWN
    allows_ort_operator: Callable[[str], bool] = lambda op_type: False
    """Whether every provider under review has a kernel for this com.microsoft operator."""
    input_shapes: Mapping[str, Sequence[int]] = field(default_factory=dict)
    """The first scenario, which the original is known to run."""


@dataclass(frozen=True)
class Transform:
    id: str
    title: str
    apply: Callable[[ir.Model, Target], int]
    """Changes the model in place, and returns the number of changes.

    The model has its functions inlined, and its shapes inferred where that is possible. Values
    that a transform adds may lack a shape.
    """
    cures: str | None = None
    """The rule whose finding this removes. Such a fix is kept unless it loses the race."""
    operators: frozenset[str] = frozenset()
    """The operators whose time it can save, as a profile names them. Empty means any."""
    caution: str = ""
    """What someone who ships the result should know, and no proof on this machine can show."""
    lifts_caution_of: str | None = None
