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


@explains("data-missing", "external-data-missing")
def data_missing(_: LogMessage, __: Evidence) -> Observation:
    return Observation(
        "The model keeps its weights in another file, which ORT did not find. Either the file "
        "was left behind, or the model was loaded from bytes and so has no folder.",
        remedy=Remedy(
            "Keep the data file beside the model and load the model by its path, or set the "
            "session entry `session.model_external_initializers_file_folder_path`."
        ),
    )


@explains("data-outside", "external-data-missing")
def data_outside(_: LogMessage, __: Evidence) -> Observation:
    return Observation(
        "The model's weights lie outside its folder, or behind a link that leads out of it. "
        "ORT 1.24.1 refuses even the links of the Hugging Face cache.",
        remedy=Remedy(
            "Copy the model and its data file into one folder, as real files. "
            "If the release is 1.24.1, upgrade."
        ),
    )


@explains("locale", "missing-locale")
def missing_locale(message: LogMessage, _: Evidence) -> Observation:
    return Observation(
        f"This model will not load here: it needs the locale {listed_names(message.names)}, "
        "which is not installed.",
        remedy=Remedy("Install it, or set the StringNormalizer's `locale` to `C.UTF-8`."),
    )
