"""A Scatter that overwrites what it should add up."""

from collections.abc import Iterator

from ortdoctor.checks.evidence import Evidence
from ortdoctor.checks.outputs.wording import advice, names_of, the_node
from ortdoctor.checks.registry import Observation, rule
from ortdoctor.schema.finding import Remedy, Severity


@rule("repeated-scatter-indices")
def repeated_scatter_indices(evidence: Evidence) -> Iterator[Observation]:
    if not evidence.outputs or not (found := evidence.outputs.scatter):
        return
    is_certain = evidence.outputs.real_inputs or found.on_any_input
    severity: Severity = "note"
    if is_certain:
        severity = "error" if found.looks_like_a_sum else "warning"
    cure = "If they should add up, export at opset 16 or later, so that it gets `reduction=add`."
    yield Observation(
        f"Indices repeat at {the_node(found.nodes)}, which has no reduction, so {found.lost:,} of "
        f"its {found.total:,} updates are lost.",
        basis="measured",
        severity=severity,
        details=["ONNX does not say which update wins, so providers can differ."],
        nodes=names_of(found),
        remedy=Remedy(advice(cure, is_certain=is_certain)),
        cost=1e4 if is_certain else 1,
    )
