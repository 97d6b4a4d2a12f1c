"""Models that no runtime loads."""

from collections.abc import Iterator

from ortdoctor.checks.evidence import Evidence
from ortdoctor.checks.registry import Observation, model_rule
from ortdoctor.model.graph import Model
from ortdoctor.schema.finding import Remedy
from ortdoctor.words import continued

_EXPORT_AGAIN = "Export the model again. If a tool edited it, check the original as well."


@model_rule("invalid-graph")
def invalid_graph(model: Model, evidence: Evidence) -> Iterator[Observation]:
    failure = evidence.load_failure
    if defects := [defect for defect in model.defects if defect.kind == "graph"]:
        yield Observation(
            f"This model will not load: {continued(defects[0].message)}",
            basis="measured" if failure else "static",
            quote=failure.message if failure else "",
            details=[defect.message for defect in defects[1:]],
            nodes=[name for defect in defects for name in defect.nodes],
            remedy=Remedy(_EXPORT_AGAIN),
        )
    elif failure and failure.kind in ("error", "crash"):
        verb = "refuses this model" if failure.kind == "error" else "crashes on this model"
        yield Observation(
            f"ONNX Runtime {verb} while {failure.stage}.",
            basis="measured",
            quote=failure.message,
            remedy=Remedy(_EXPORT_AGAIN),
            last_resort=True,
        )
