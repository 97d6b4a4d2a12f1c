"""Work that ORT could do in one kernel, and does in several."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from ortdoctor.checks.commands import fix_command
from ortdoctor.checks.field import patterns
from ortdoctor.checks.field.weighing import kept_by_ort, weighed
from ortdoctor.checks.registry import Observation, model_rule
from ortdoctor.schema.evidence import Evidence
from ortdoctor.schema.finding import Remedy
from ortdoctor.schema.graph import Graph, Node
from ortdoctor.schema.model import Model
from ortdoctor.schema.words import counted


class Fusion(NamedTuple):
    noun: str
    find: Callable[[Graph, Node], patterns.Match | None]
    fix: str
    advice: str


_FUSIONS = (
    Fusion(
        "layer normalization",
        patterns.layer_norm,
        "layer-norm",
        "Use the LayerNormalization operator.",
    ),
    Fusion("GELU", patterns.gelu, "gelu", "Write GELU as `0.5 * x * (1 + erf(x / sqrt(2)))`."),
    Fusion(
        "attention block",
        patterns.guarded_attention,
        "attention",
        "Drop the IsNaN guard after Softmax, which matters only when a whole row is masked.",
    ),
)


@model_rule("missed-fusion")
def missed_fusion(model: Model, evidence: Evidence) -> Iterator[Observation]:
    for fusion in _FUSIONS:
        matches = filter(None, (fusion.find(graph, node) for graph, node in model.graph.walk()))
        missed = _not_fused(list(matches), evidence)
        seen = Observation(
            f"The model spells {counted(len(missed), fusion.noun)} in a way that ORT does not "
            "fuse, so each step makes its own pass over the data.",
            remedy=Remedy(fusion.advice, fix_command(model, evidence), fix=fusion.fix),
            cost=2,
        )
        nodes = [node for match in missed for node in match.nodes]
        yield from weighed(seen, nodes, model.graph, evidence)


def _not_fused(matches: list[patterns.Match], evidence: Evidence) -> list[patterns.Match]:
    kept = kept_by_ort([match.anchor for match in matches], evidence)
    if kept is None:
        return [match for match in matches if not match.fusable]
    survivors = set(kept)
    return [match for match in matches if match.anchor in survivors]
