"""Outputs that are the same whatever the inputs."""

from collections.abc import Iterator

from ortdoctor.checks.evidence import Evidence
from ortdoctor.checks.outputs.wording import advice, at_node, names_of
from ortdoctor.checks.registry import Observation, rule
from ortdoctor.schema.finding import Remedy, Severity


@rule("constant-output")
def constant_output(evidence: Evidence) -> Iterator[Observation]:
    if not evidence.outputs or not (found := evidence.outputs.ignored_inputs):
        return
    traced = (
        "The export kept the result of its example. Keep the data in tensors, and export again."
    )
    severity: Severity
    if found.path == "none":
        message, cure, severity = "No output depends on any input.", traced, "error"
    elif found.path == "shapes":
        message = "The outputs depend on the shapes of the inputs, and not on their values."
        cure, severity = traced, "warning"
    else:
        where = at_node(found.nodes, ": the difference is lost at ")
        message = f"The outputs are the same for {found.sample_count:,} different inputs{where}."
        cure = "Check the range of the inputs, and that node's weights and scales."
        cure = advice(cure, is_certain=found.real_inputs)
        severity = "warning" if found.real_inputs else "note"
    yield Observation(
        message,
        basis="measured",
        severity=severity,
        nodes=names_of(found),
        remedy=Remedy(cure),
        cost=1e4 if severity != "note" else 1,
    )
