"""Weights and inputs that are declared in a way that costs something."""

from collections.abc import Iterator

from ortdoctor.checks.commands import fix_command
from ortdoctor.checks.evidence import Evidence
from ortdoctor.checks.messages import explains
from ortdoctor.checks.registry import Observation, model_rule
from ortdoctor.model.defaults import is_weight
from ortdoctor.model.graph import Graph, Model
from ortdoctor.schema.finding import Remedy
from ortdoctor.schema.log import LogMessage
from ortdoctor.words import counted, listed_names, size

_COSTLY_UNUSED_BYTES = 10_000_000
_NOTABLE_UNUSED_BYTES = 1_000_000
_FIX = "Run `ortdoctor fix MODEL -o OUT`"


@model_rule("initializers-as-inputs")
def initializers_as_inputs(model: Model, evidence: Evidence) -> Iterator[Observation]:
    if model.facts.ir_version < 4:  # Up to IR 3 the listing is mandatory, and ORT ignores it.
        return
    graph = model.graph
    listed = [name for name in graph.inputs if name in graph.constants and _is_used(graph, name)]
    if names := [name for name in listed if is_weight(graph, name)]:
        verb = "is also a graph input" if len(names) == 1 else "are also graph inputs"
        yield Observation(
            f"{counted(len(names), 'weight')} {verb}, which stops ONNX Runtime from folding "
            "and pre-packing.",
            tensors=names,
            remedy=Remedy(
                "Drop the weights from the list of inputs.",
                fix_command(model, evidence),
                fix="constant-initializers",
            ),
            cost=1.8,
        )
    elif listed:
        yield Observation(
            f"Callers can replace the default of {listed_names(listed)}, so ONNX Runtime cannot "
            "fold it. `fix` leaves such a parameter as it is.",
            severity="note",
            tensors=listed,
        )


@model_rule("unused-initializers")
def unused_initializers(model: Model, evidence: Evidence) -> Iterator[Observation]:
    unused = {
        name: value.byte_count or 0
        for graph in model.graph.graphs()
        for name, value in graph.constants.items()
        if not _is_used(graph, name)
    }
    if unused:
        total = sum(unused.values())
        yield Observation(
            f"No node uses {counted(len(unused), 'weight')} ({size(total)}), which ONNX Runtime "
            "reads and drops at each load.",
            severity="warning" if total >= _COSTLY_UNUSED_BYTES else None,
            tensors=list(unused),
            remedy=Remedy("Remove them.", fix_command(model, evidence), fix="unused-initializers"),
            minor=total < _NOTABLE_UNUSED_BYTES,
        )


@model_rule("unused-inputs")
def unused_inputs(model: Model, _: Evidence) -> Iterator[Observation]:
    if names := [i.name for i in model.facts.inputs if not _is_used(model.graph, i.name)]:
        noun = "input" if len(names) == 1 else "inputs"
        yield Observation(
            f"No node reads the {noun} {listed_names(names)}, so what is fed there has no effect.",
            tensors=names,
            remedy=Remedy("If it should matter, the export lost it. If not, export without it."),
        )


def _is_used(graph: Graph, name: str) -> bool:
    return name in graph.consumers or name in graph.outputs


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
