"""Operators whose output size is known only once they have run."""

from collections.abc import Iterator

from ortdoctor.checks.evidence import Evidence
from ortdoctor.checks.registry import Observation, model_rule
from ortdoctor.model.graph import Graph, Model, Node
from ortdoctor.model.operator_kinds import DATA_DEPENDENT
from ortdoctor.schema.finding import Remedy
from ortdoctor.words import tallied

_LARGE_MASK_ELEMENTS = 10_000


@model_rule("data-dependent-shapes")
def data_dependent_shapes(model: Model, evidence: Evidence) -> Iterator[Observation]:
    found = data_dependent_nodes(evidence.optimized or model.graph)
    if not found:
        return
    message = (
        f"The output size of {tallied(node.op_type for _, node in found)} depends on the data, so "
        "a GPU must stop and report it, and later shapes stay unknown even with fixed inputs."
    )
    masks = [scope.value(n.input(0)) for scope, n in found if _is_masked_assignment(scope, n)]
    costly = any((mask.element_count or 0) >= _LARGE_MASK_ELEMENTS for mask in masks)
    advice = "Export `x[mask] = y` as `where(mask, y, x)`, which keeps the shapes fixed."
    yield Observation(
        message,
        severity="warning" if costly else "note",
        nodes=[node.name for _, node in found],
        remedy=Remedy(advice) if masks else None,
        cost=1.2,
        minor=not masks,
    )


def data_dependent_nodes(graph: Graph) -> list[tuple[Graph, Node]]:
    return [
        (scope, node)
        for scope, node in graph.walk()
        if node.op_type in DATA_DEPENDENT and not _has_known_result(scope, node)
    ]


def _has_known_result(scope: Graph, node: Node) -> bool:
    """Old exporters spell a range as NonZero of all ones. A constant input is no data either."""
    deciding = node.input(1 if node.op_type == "Compress" else 0)
    return bool(scope.constant(deciding) or scope.maker(deciding, "ConstantOfShape"))


def _is_masked_assignment(scope: Graph, node: Node) -> bool:
    indices = scope.readers(node, "Transpose") if node.op_type == "NonZero" else []
    return any(scope.readers(turned, "ScatterND") for turned in indices)
