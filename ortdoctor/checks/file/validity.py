"""Models that no runtime loads."""

import re
from collections.abc import Iterator

from ortdoctor.checks.registry import Observation, model_rule
from ortdoctor.schema.evidence import Evidence
from ortdoctor.schema.finding import Remedy
from ortdoctor.schema.model import Model
from ortdoctor.schema.words import quoted

_EXPORT_AGAIN = "Export the model again. If a tool edited it, check the original as well."


@model_rule("invalid-graph")
def invalid_graph(model: Model, evidence: Evidence) -> Iterator[Observation]:
    failure = evidence.load_failure
    if defects := [defect for defect in model.defects if defect.kind == "graph"]:
        yield Observation(
            f"This model will not load: {_continued(defects[0].message)}",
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


@model_rule("external-data-missing")
def external_data_missing(model: Model, _: Evidence) -> Iterator[Observation]:
    if problems := [defect.message for defect in model.defects if defect.kind == "external-data"]:
        yield Observation(
            f"This model will not load: {_continued(problems[0])}",
            details=problems[1:],
            extent=len(problems),
            remedy=Remedy("Put each whole weights file in the model's folder, under its own name."),
        )


@model_rule("missing-locale")
def missing_locale(_: Model, evidence: Evidence) -> Iterator[Observation]:
    message = evidence.load_failure.message if evidence.load_failure else ""
    if found := re.search(r"Failed to construct locale with name:([\w.@-]*)", message):
        yield Observation(
            f"This model will not load here: it needs the locale {quoted(found[1])}, which is "
            "not installed.",
            basis="measured",
            remedy=Remedy("Install it, or set the StringNormalizer's `locale` to `C.UTF-8`."),
        )


def _continued(sentence: str) -> str:
    return sentence[0].lower() + sentence[1:]
