"""Loops and branches."""

from collections import Counter
from collections.abc import Iterator

from ortdoctor.checks.evidence import Evidence
from ortdoctor.checks.registry import Observation, model_rule
from ortdoctor.model.graph import Graph, Model, Node
from ortdoctor.schema.finding import Remedy
from ortdoctor.words import counted, tallied

_LOOPS = ("Loop", "Scan")
_COSTLY_SHARE = 0.1
_FEW_ITERATIONS = 8
_HEAVY_BODY_ELEMENTS = 1_000_000
_BATCH_IT = "Express the loop as one batched operation, or move it into the program."


@model_rule("control-flow")
def control_flow(model: Model, evidence: Evidence) -> Iterator[Observation]:
    holders = [(g, node) for g, node in model.graph.walk() if node.op_type in (*_LOOPS, "If")]
    if not holders:
        return
    names = [node.name for _, node in holders]
    loops = [(graph, node) for graph, node in holders if node.op_type in _LOOPS]
    share = _loop_overhead(evidence)
    if loops and share is not None and share >= _COSTLY_SHARE:
        yield Observation(
            f"Stepping through {counted(len(loops), 'loop')} takes {share:.0%} of the profiled "
            "time, on top of the work inside.",
            basis="measured",
            severity="warning",
            nodes=names,
            remedy=Remedy(_BATCH_IT),
            cost=3,
        )
    elif share is None and (light := [node for graph, node in loops if _is_light(graph, node)]):
        yield Observation(
            f"The model has {counted(len(light), 'loop')} with little work in each step, and "
            "ONNX Runtime starts the body anew for every step.",
            severity="warning",
            nodes=names,
            remedy=Remedy(_BATCH_IT),
            cost=3,
        )
    elif convs := _convs_on_outer_weights(model.graph):
        yield Observation(
            f"Control flow keeps {counted(convs, 'Conv')} off the CPU's fast blocked layout, "
            "because the weights lie outside the branch.",
            severity="warning",
            nodes=names,
            remedy=Remedy("Export the branch that you use as a model of its own."),
            cost=1.8,
        )
    else:
        kinds = tallied(Counter(node.op_type for _, node in holders))
        yield Observation(
            f"The graph has control flow ({kinds}), across which ONNX Runtime fuses nothing. "
            "On a GPU, each condition is read on the host.",
            nodes=names,
        )


def _loop_overhead(evidence: Evidence) -> float | None:
    """The loops' own share of the time, without their bodies."""
    profile = next(iter(evidence.measurements.profiles), None)
    if profile is None or profile.truncated:
        return None
    return sum(cost.share for cost in profile.operators if cost.op_type in _LOOPS)


def _is_light(graph: Graph, loop: Node) -> bool:
    trips = graph.constant(loop.input(0)) if loop.op_type == "Loop" else None
    if trips and trips.data and trips.data[0] <= _FEW_ITERATIONS:
        return False
    weights = (
        scope.constant(name)
        for body in loop.subgraphs.values()
        for scope, node in body.walk()
        for name in node.inputs
    )
    return sum(weight.element_count or 0 for weight in weights if weight) < _HEAVY_BODY_ELEMENTS


def _convs_on_outer_weights(graph: Graph) -> int:
    return sum(
        node.op_type == "Conv"
        and node.input(1) not in scope.constants
        and (weight := scope.constant(node.input(1))) is not None
        and len(weight.shape or ()) == 4
        for scope, node in graph.walk()
    )
