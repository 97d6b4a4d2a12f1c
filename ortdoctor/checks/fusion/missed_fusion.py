"""Work that ORT could do in one kernel, and does in several."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

from ortdoctor.checks.commands import fix_command
from ortdoctor.checks.evidence import Evidence
from ortdoctor.checks.registry import Observation, model_rule
from ortdoctor.checks.weighing import kept_by_ort, weighed
from ortdoctor.model.graph import Model, Node
from ortdoctor.model.patterns import Match, find_gelu, find_normalization
from ortdoctor.model.spellings import Prober
from ortdoctor.schema.finding import Remedy
from ortdoctor.words import counted


class _Pattern(NamedTuple):
    noun: str
    find: Callable[[Prober, Node], Match | None]
    fix: str
    advice: str


@model_rule("missed-fusion")
def missed_fusion(model: Model, evidence: Evidence) -> Iterator[Observation]:
    probers = [Prober(graph) for graph in model.graph.graphs()]
    for pattern in _PATTERNS:
        found = (pattern.find(prober, node) for prober in probers for node in prober.graph.nodes)
        missed = _not_fused(list(filter(None, found)), evidence)
        nodes = [node for match in missed for node in match.nodes]
        seen = Observation(
            f"The model spells {counted(len(missed), pattern.noun)} in a way that ORT does not "
            "fuse, so each step makes its own pass over the data.",
            remedy=Remedy(pattern.advice, fix_command(model, evidence), fix=pattern.fix),
            cost=2,
        )
        yield from weighed(seen, nodes, model.graph, evidence)


def _not_fused(found: list[Match], evidence: Evidence) -> list[Match]:
    kept = kept_by_ort([match.core for match in found], evidence)
    if kept is None:
        return [match for match in found if not match.fused_by_ort]
    survivors = set(kept)
    return [match for match in found if match.core in survivors]


def _layer_norm(prober: Prober, node: Node) -> Match | None:
    if (found := find_normalization(prober, node, with_gain=False)) is None:
        return None
    # A report lists the centring, the variance from its root backwards, and the division.
    nodes, end = found.nodes, found.nodes.index(node) + 1
    return replace(found, nodes=nodes[:2] + nodes[2:end][::-1] + nodes[end:])


def _guarded_attention(prober: Prober, softmax: Node) -> Match | None:
    """Attention whose probabilities pass through `Where(IsNaN(p), 0, p)`."""
    graph = prober.graph
    for test in graph.readers(softmax, "IsNaN") if softmax.op_type == "Softmax" else ():
        for guard in graph.readers(test, "Where"):
            if graph.readers(guard, "MatMul"):
                return Match(test, [softmax, test, guard], softmax.input(0), fused_by_ort=False)
    return None


_PATTERNS = (
    _Pattern(
        "layer normalization", _layer_norm, "layer-norm", "Use the LayerNormalization operator."
    ),
    _Pattern("GELU", find_gelu, "gelu", "Write GELU as `0.5 * x * (1 + erf(x / sqrt(2)))`."),
    _Pattern(
        "attention block",
        _guarded_attention,
        "attention",
        "Drop the IsNaN guard after Softmax, which matters only when a whole row is masked.",
    ),
)
