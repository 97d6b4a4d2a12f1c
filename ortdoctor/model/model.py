"""A model as the rules see it."""

from dataclasses import dataclass, field
from typing import Literal

from ortdoctor.model.graph import Graph
from ortdoctor.schema.model import ModelFacts


@dataclass(frozen=True)
class Defect:
    """Something in the file that stops any runtime from loading it."""

    kind: Literal["graph", "external-data"]
    message: str
    nodes: list[str] = field(default_factory=list)


@dataclass
class Model:
    """All that the rules may know about a model. Only `facts` is stored in the report."""

    facts: ModelFacts
    graph: Graph
    """The file's graph, with local functions inlined and shapes inferred where they can be."""
    defects: list[Defect] = field(default_factory=list)
    shape_sources: dict[str, frozenset[str]] = field(default_factory=dict)
    """For each tensor, the labels of the free dimensions that its shape changes with."""
    denormal_shares: dict[str, float] = field(default_factory=dict)
    """For each float32 weight with subnormal values, their share of a sample of it."""
