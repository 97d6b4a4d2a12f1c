"""Models that ORT's own optimizer has spoilt, or will fail on."""

from collections.abc import Iterator

from ortdoctor.checks.evidence import Evidence
from ortdoctor.checks.messages import explains
from ortdoctor.checks.registry import Observation, model_rule
from ortdoctor.model.graph import Model
from ortdoctor.schema.finding import Remedy
from ortdoctor.schema.log import LogMessage
from ortdoctor.words import counted

_SAVE_PORTABLY = (
    "Ship the original model, or save it again from the original with `--save-optimized basic`."
)


@model_rule("hardware-specific-graph")
def blocked_layout(model: Model, evidence: Evidence) -> Iterator[Observation]:
    nodes = [node.name for _, node in model.graph.walk() if node.domain == "com.microsoft.nchwc"]
    if nodes:
        yield Observation(
            f"The model was saved at optimization level ALL, with {counted(len(nodes), 'node')} "
            "laid out for one kind of processor. On another it fails, or gives wrong outputs "
            "with no error.",
            nodes=nodes,
            remedy=Remedy(_SAVE_PORTABLY),
        )


@model_rule("saved-copy-nodes")
def saved_copy_nodes(model: Model, evidence: Evidence) -> Iterator[Observation]:
    copies = ("MemcpyFromHost", "MemcpyToHost")
    nodes = [node.name for _, node in model.graph.walk() if node.op_type in copies]
    if nodes and evidence.reviews_cpu_between((1, 15), (1, 22)):
        yield Observation(
            f"The model was saved from a GPU session with {counted(len(nodes), 'Memcpy node')} "
            "in it, which the CPU provider cannot load before ORT 1.23.",
            provider="cpu",
            nodes=nodes,
            remedy=Remedy(_SAVE_PORTABLY),
        )


@explains("saved-copy", "saved-copy-nodes")
def saved_copy(_: LogMessage, __: Evidence) -> Observation:
    return Observation(
        "The model was saved from a GPU session with that session's Memcpy nodes in it, which "
        "the CPU provider cannot load before ORT 1.23.",
        remedy=Remedy(_SAVE_PORTABLY),
    )


@explains("block-size", "hardware-specific-graph")
def block_size(_: LogMessage, __: Evidence) -> Observation:
    return Observation(
        "The model was saved at optimization level ALL on another kind of processor, and its "
        "layout does not fit this one.",
        remedy=Remedy(_SAVE_PORTABLY),
    )


@explains("saved-at-all", "hardware-specific-graph")
def saved_at_all(_: LogMessage, __: Evidence) -> Observation:
    return Observation(
        "The session saved its model at optimization level ALL. That file can give wrong "
        "outputs on another kind of processor.",
        severity="note",
        remedy=Remedy("Keep that file on the machine that saved it, or save at level BASIC."),
    )
