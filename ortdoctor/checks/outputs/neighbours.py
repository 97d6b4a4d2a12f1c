"""Results that depend on the other rows of a batch, or on padding."""

from collections.abc import Iterator

from ortdoctor.checks.evidence import Evidence
from ortdoctor.checks.outputs.wording import advice, at_node, change, details_of, names_of, the_node
from ortdoctor.checks.registry import Observation, rule
from ortdoctor.model.operator_kinds import DYNAMIC_QUANTIZERS
from ortdoctor.schema.finding import Remedy, Severity
from ortdoctor.words import quoted


@rule("batch-dependent-output")
def batch_dependence(evidence: Evidence) -> Iterator[Observation]:
    if not evidence.outputs or not (found := evidence.outputs.batch) or not found.effect:
        return
    message = (
        f"A row's result depends on the other rows of its batch: they change {change(found.effect)}"
    )
    severity: Severity
    if found.nodes and found.nodes[0].op_type in DYNAMIC_QUANTIZERS:
        message += f", because {the_node(found.nodes)} takes one scale for the whole batch."
        cure = "Where results must repeat, run one row at a time, or quantize statically."
        severity = "warning" if _runs_batches(evidence, found.dimension) else "note"
    else:
        message += f"{at_node(found.nodes)}."
        cure = (
            "Check that node's axes, and export in evaluation mode. Until then, use a batch of 1."
        )
        cure = advice(cure, is_certain=found.real_inputs)
        severity = "error" if found.real_inputs else "warning"
        if not found.surely_a_batch or not found.nodes:
            severity = "note"
            cure += f" If {quoted(found.dimension)} is no batch, nothing is wrong."
    yield Observation(
        message,
        basis="measured",
        severity=severity,
        details=[f"One row was run alone, and among {found.rows}.", *details_of(found.effect)],
        nodes=names_of(found),
        remedy=Remedy(cure),
        cost=1e4 if severity != "note" else 1,
    )


def _runs_batches(evidence: Evidence, dimension: str) -> bool:
    given = (s for s in evidence.measurements.scenarios if s.source != "chosen")
    return any(scenario.dimensions.get(dimension, 1) > 1 for scenario in given)


@rule("batch-dependent-output")
def padding_dependence(evidence: Evidence) -> Iterator[Observation]:
    if not evidence.outputs or not (found := evidence.outputs.padding) or not found.effect:
        return
    real, mask = evidence.outputs.real_inputs, quoted(found.mask)
    severity: Severity
    if found.mask_has_no_effect:
        message = f"The model ignores {mask}, so padding changes {change(found.effect)}"
        cure = "Export again with a mask that holds zeros: a trace on all ones can drop it."
        severity = "error" if real else "warning"
    else:
        message = f"Padding that {mask} hides still changes {change(found.effect)}"
        cure = "Where results must repeat, do not pad, or apply the mask at that node too."
        severity = "note"
    yield Observation(
        f"{message}{at_node(found.nodes)}.",
        basis="measured",
        severity=severity,
        details=details_of(found.effect),
        nodes=names_of(found),
        tensors=[found.mask],
        remedy=Remedy(advice(cure, is_certain=real or not found.mask_has_no_effect)),
        cost=1e4 if severity != "note" else 1,
    )
