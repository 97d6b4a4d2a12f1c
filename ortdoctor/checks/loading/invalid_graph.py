"""Models that no runtime loads or runs."""

from collections.abc import Iterator

from ortdoctor.checks.causes.limits import operands, where
from ortdoctor.checks.causes.unexplained import next_step
from ortdoctor.checks.commands import fix_command
from ortdoctor.checks.evidence import Evidence
from ortdoctor.checks.messages import explains
from ortdoctor.checks.registry import Observation, model_rule
from ortdoctor.model.graph import Model, Node
from ortdoctor.model.operand_shapes import Misfit, misfits
from ortdoctor.model.operand_types import WrongTypes, wrong_types
from ortdoctor.schema.finding import Remedy
from ortdoctor.schema.log import LogMessage
from ortdoctor.schema.measurement import Failure
from ortdoctor.words import continued, listed, quoted

_EXPORT_AGAIN = "Export the model again. If a tool edited it, check the original as well."
_MOST_DETAILS = 8


@model_rule("invalid-graph")
def invalid_graph(model: Model, evidence: Evidence) -> Iterator[Observation]:
    failure = evidence.load_failure
    if any(found.blames_runtime for found in evidence.diagnoses):
        return
    if defects := [defect for defect in model.defects if defect.kind == "graph"]:
        yield Observation(
            f"This model will not load: {continued(defects[0].message)}",
            basis="measured" if failure else "static",
            quote=failure.message if failure else "",
            details=[defect.message for defect in defects[1:]],
            nodes=[name for defect in defects for name in defect.nodes],
            remedy=Remedy(_EXPORT_AGAIN),
        )
    elif failure and (wrong := _wrongly_typed(model)):
        yield _of_wrong_types(wrong, failure, model, evidence)
    elif all(run.status != "ok" for run in evidence.runs) and (found := list(misfits(model.graph))):
        yield _of_misfits(found, evidence)
    elif failure and failure.kind in ("error", "crash"):
        verb = "refuses this model" if failure.kind == "error" else "crashes on this model"
        culprit = evidence.diagnosis_of(failure).culprit
        at = f", at {where(culprit)}" if culprit else ""
        yield Observation(
            f"ONNX Runtime {verb} while {failure.stage}{at}.{operands(culprit)}",
            nodes=[culprit.node] if culprit else [],
            basis="measured",
            quote=failure.message,
            remedy=next_step(evidence.diagnosis_of(failure), model, evidence),
            last_resort=True,
        )


def _wrongly_typed(model: Model) -> list[tuple[Node, WrongTypes]]:
    found, opset = [], model.facts.opsets.get("ai.onnx", 0)
    for graph, node in model.graph.walk():
        values = [graph.value(name) for name in node.inputs]
        constants = (graph.constant(name) for name in node.inputs)
        scalars = [at for at, one in enumerate(constants) if one and len(one.data or ()) == 1]
        dtypes = [value.dtype or None for value in values]
        if not node.domain and (wrong := wrong_types(node.op_type, opset, dtypes, scalars)):
            found.append((node, wrong))
    return found


def _of_wrong_types(
    found: list[tuple[Node, WrongTypes]], failure: Failure, model: Model, evidence: Evidence
) -> Observation:
    first, *rest = (_sentence(node, wrong.problem) for node, wrong in found)
    remedy = Remedy("In the source model, cast that input to the type that is meant, and export.")
    if all(wrong.casts for _, wrong in found):
        types = listed(sorted({dtype for _, wrong in found for dtype in wrong.casts.values()}))
        advice = f"Put a Cast to {types} before {'it' if not rest else 'each'}."
        remedy = Remedy(advice, fix_command(model, evidence), fix="missing-casts")
    return Observation(
        f"This model will not load: {continued(first)}",
        basis="measured",
        quote=failure.message,
        details=rest[:_MOST_DETAILS],
        nodes=[node.name for node, _ in found],
        remedy=remedy,
    )


def _of_misfits(found: list[Misfit], evidence: Evidence) -> Observation:
    first, *rest = (_sentence(*misfit) for misfit in found)
    failure = evidence.failures.get("cpu")
    return Observation(
        f"This model cannot run: {continued(first)}",
        basis="measured" if failure else "static",
        quote=failure.message if failure else "",
        details=rest[:_MOST_DETAILS],
        nodes=[misfit.node.name for misfit in found],
        remedy=Remedy(
            "No input can cure it. If that layer has these shapes in the source model, correct "
            "them there. Otherwise the exporter, or a tool that edited the file, is at fault: "
            "export with another version, or without its optimizations."
        ),
    )


def _sentence(node: Node, problem: str) -> str:
    return f"The {node.op_type} node {quoted(node.name)} {problem}."


@explains("no-operator", "invalid-graph", live=False)
def no_operator(message: LogMessage, _: Evidence) -> Observation:
    from onnx import defs  # Slow to import, and a log seldom needs it.

    op_type, opset = message.values["op"], int(message.values["found"])
    schemas = defs.get_all_schemas_with_history()
    first = min(
        (s.since_version for s in schemas if (s.name, s.domain) == (op_type, "")), default=0
    )
    if first > opset:
        cause = f"The model has opset {opset}, and uses {op_type}, which came with opset {first}."
        cure = f"Export the model again at opset {first} or later."
    elif first:
        cause = f"This ORT does not have {op_type} at the model's opset {opset}."
        cure = "Upgrade ORT, or export at an older opset. Check too that the node has no domain."
    else:
        cause = f"The model uses {op_type}, which is no standard ONNX operator."
        cure = (
            "Export with standard operators, or run the model in the runtime that it was made for."
        )
    return Observation(cause, remedy=Remedy(cure), cost=2)
