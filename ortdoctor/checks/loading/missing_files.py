"""What a model needs beside its own file: its weights, or a locale."""

from collections.abc import Iterator

from ortdoctor.checks.evidence import Evidence
from ortdoctor.checks.messages import explains
from ortdoctor.checks.registry import Observation, model_rule
from ortdoctor.model.graph import Model
from ortdoctor.schema.finding import Remedy
from ortdoctor.schema.log import LogMessage
from ortdoctor.words import continued, listed_names


@model_rule("external-data-missing")
def external_data_missing(model: Model, _: Evidence) -> Iterator[Observation]:
    if problems := [defect.message for defect in model.defects if defect.kind == "external-data"]:
        yield Observation(
            f"This model will not load: {continued(problems[0])}",
            details=problems[1:],
            extent=len(problems),
            remedy=Remedy("Put each whole weights file in the model's folder, under its own name."),
        )


@explains("locale", "missing-locale")
def missing_locale(message: LogMessage, _: Evidence) -> Observation:
    return Observation(
        f"This model will not load here: it needs the locale {listed_names(message.names)}, "
        "which is not installed.",
        remedy=Remedy("Install it, or set the StringNormalizer's `locale` to `C.UTF-8`."),
    )
