"""Logged faults of the model file."""

from ortdoctor.checks.field.optimizer import AVOID_FLOAT16_FUSION, SAVE_PORTABLY
from ortdoctor.checks.logs.logged import explains
from ortdoctor.checks.registry import Observation
from ortdoctor.schema.evidence import Evidence
from ortdoctor.schema.finding import Remedy
from ortdoctor.schema.log import LogMessage
from ortdoctor.schema.releases import first_release_loading
from ortdoctor.schema.words import counted, listed_names

_FIX = "Run `ortdoctor fix MODEL -o OUT`"


def _upgrade_or(release: str | None, flags: str) -> Remedy:
    upgrade = f"Upgrade to ORT {release} or later, or run" if release else "Run"
    return Remedy(f"{upgrade} `ortdoctor fix MODEL -o OUT {flags}`.")


@explains("ir-version", "ir-version-too-new")
def ir_version(message: LogMessage, _: Evidence) -> Observation:
    found, limit = int(message.values["found"]), message.values["limit"]
    return Observation(
        f"The model has IR version {found}, and the runtime loads up to {limit}: it was written "
        "by a newer onnx package.",
        remedy=_upgrade_or(first_release_loading(ir_version=found), "--ort YOUR_RELEASE"),
    )


@explains("opset", "opset-too-new")
def opset(message: LogMessage, _: Evidence) -> Observation:
    found, limit = int(message.values["found"]), message.values["limit"]
    if (domain := message.values["domain"]) == "ai.onnx":
        remedy = _upgrade_or(first_release_loading(opset=found), f"--opset {limit}")
    else:
        remedy = Remedy(f"Upgrade ORT, or convert the model again for {domain} opset {limit}.")
    return Observation(
        f"The model uses {domain} opset {found}, and the runtime loads up to {limit}.",
        remedy=remedy,
    )


@explains("no-kernel", "missing-kernel")
def no_kernel(message: LogMessage, _: Evidence) -> Observation:
    node = f"the node {listed_names(message.names)}" if message.names else "one of the nodes"
    return Observation(
        f"The session could not be created, as no provider has a kernel for {node}. The cause "
        "is usually its input type, such as float64, which the message does not name.",
        nodes=message.names,
        remedy=Remedy(
            "Run `ortdoctor MODEL --static`, which names the type or opset, and the cure."
        ),
    )


@explains("saved-copy", "saved-copy-nodes")
def saved_copy(_: LogMessage, __: Evidence) -> Observation:
    return Observation(
        "The model was saved from a GPU session with that session's Memcpy nodes in it, which "
        "the CPU provider cannot load before ORT 1.23.",
        remedy=Remedy(SAVE_PORTABLY),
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


@explains("overridable-weight", "initializers-as-inputs")
def overridable_weight(message: LogMessage, _: Evidence) -> Observation:
    return Observation(
        f"The model lists {counted(len(message.names), 'weight')} among its inputs, and ORT "
        "cannot fold or pre-pack those.",
        tensors=message.names,
        remedy=Remedy(f"{_FIX}, or export with `keep_initializers_as_inputs=False`."),
        cost=2,
    )


@explains("unused-weight", "unused-initializers")
def unused_weight(message: LogMessage, _: Evidence) -> Observation:
    return Observation(
        f"The model holds {counted(len(message.names), 'weight')} that no node uses, which "
        "costs load time only.",
        severity="note",
        tensors=message.names,
        remedy=Remedy(f"{_FIX}."),
    )


@explains("float16-fusion", "float16-optimizer-failure")
def float16_fusion(_: LogMessage, __: Evidence) -> Observation:
    return Observation(
        "The CPU provider of ORT 1.23 to 1.27 fails while it fuses float16 layer normalizations.",
        provider="cpu",
        remedy=Remedy(AVOID_FLOAT16_FUSION),
    )


@explains("block-size", "hardware-specific-graph")
def block_size(_: LogMessage, __: Evidence) -> Observation:
    return Observation(
        "The model was saved at optimization level ALL on another kind of processor, and its "
        "layout does not fit this one.",
        remedy=Remedy(SAVE_PORTABLY),
    )


@explains("saved-at-all", "hardware-specific-graph")
def saved_at_all(_: LogMessage, __: Evidence) -> Observation:
    return Observation(
        "The session saved its model at optimization level ALL. That file can give wrong "
        "outputs on another kind of processor.",
        severity="note",
        remedy=Remedy("Keep that file on the machine that saved it, or save at level BASIC."),
    )


@explains("over-2gb", "too-large-to-save")
def over_2gb(_: LogMessage, __: Evidence) -> Observation:
    return Observation(
        "The optimized model could not be saved, as one ONNX file holds at most 2 GiB.",
        remedy=Remedy(
            "Set the session entry `session.optimized_model_external_initializers_file_name`, "
            "so that the weights go to a file of their own."
        ),
    )


@explains("reshape", "baked-in-dimension")
def reshape(message: LogMessage, _: Evidence) -> Observation:
    return Observation(
        "A Reshape failed on the input's size. Most often its target still holds the batch or "
        "length with which the model was traced.",
        severity="error",
        nodes=message.names,
        remedy=Remedy("Run `ortdoctor MODEL` with that `--shape`. It finds such constants."),
    )


@explains("declared-shape", "wrong-declared-shape")
def declared_shape(message: LogMessage, _: Evidence) -> Observation:
    return Observation(
        f"The shape that the model declares for {listed_names(message.names)} is not the one "
        "that it gives. The run is right, but tools that trust the declaration are misled.",
        severity="note",
        tensors=message.names,
        remedy=Remedy("Export again with that output's axes marked as dynamic."),
    )
