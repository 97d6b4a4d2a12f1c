"""Operators whose CPU kernel loses to another spelling of the same work."""

from collections.abc import Iterator

from ortdoctor.checks.commands import fix_command
from ortdoctor.checks.evidence import Evidence
from ortdoctor.checks.registry import Observation, model_rule, rule
from ortdoctor.checks.weighing import costly_in_sent_profile, cpu_profile, weighed
from ortdoctor.model.graph import Graph, Model, Node
from ortdoctor.schema.finding import Remedy
from ortdoctor.words import counted

_SHORTEST_COSTLY_FRAME = 128
_SMALLEST_COSTLY_OPERAND = 4096
_COSTLY_WEIGHT_SHARE = 0.25
_FEWEST_COSTLY_ROWS = 100


@model_rule("slow-operator")
def stft(model: Model, evidence: Evidence) -> Iterator[Observation]:
    lengths = {
        node: _frame_length(graph, node)
        for graph, node in model.graph.walk()
        if node.op_type == "STFT"
    }
    awkward = {node: length for node, length in lengths.items() if length & (length - 1)}
    longest = max(awkward.values(), default=0)
    if longest < _SHORTEST_COSTLY_FRAME and not cpu_profile(evidence):
        return
    advice = "Compute the transform as a strided Conv with a Fourier basis."
    remedy = Remedy(advice, fix_command(model, evidence), fix="stft-to-conv")
    if "Atan" in model.facts.op_counts:  # Rounding can turn a phase, so `fix` leaves it alone.
        remedy = Remedy(f"{advice} If its phase is used, check the outputs.")
    seen = Observation(
        f"STFT works on frames of {longest:,} samples, and its kernel is slow when that is not "
        "a power of two.",
        remedy=remedy,
        cost=16,
    )
    yield from weighed(seen, list(awkward), model.graph, evidence)


def _frame_length(graph: Graph, node: Node) -> int:
    """Zero if it is not known."""
    length = graph.value(node.input(3)).data
    return int(length[0]) if length else graph.value(node.input(2)).element_count or 0


@model_rule("slow-operator")
def einsum(model: Model, evidence: Evidence) -> Iterator[Observation]:
    operands = {
        node: elements
        for graph, node in model.graph.walk()
        if _is_matrix_product(node)
        and (elements := _constant_elements(graph, node)) >= _SMALLEST_COSTLY_OPERAND
    }
    dominant = sum(operands.values()) >= _COSTLY_WEIGHT_SHARE * model.facts.parameter_count
    seen = Observation(
        f"ORT packs a weight ahead of time for MatMul, but not for the "
        f"{counted(len(operands), 'Einsum node')} that this model uses instead.",
        severity="warning" if dominant else "note",
        remedy=Remedy(
            "Write each product as a MatMul.", fix_command(model, evidence), fix="einsum-to-matmul"
        ),
        cost=3,
    )
    yield from weighed(seen, list(operands), model.graph, evidence)


def _is_matrix_product(node: Node) -> bool:
    """An Einsum of two operands that sums over an axis of both."""
    if node.op_type != "Einsum":
        return False
    operands, _, result = str(node.attributes.get("equation")).partition("->")
    left, _, right = operands.partition(",")
    summed = set(left) & set(right) - set(result + ". ")
    return len(node.inputs) == 2 and bool(summed)


def _constant_elements(graph: Graph, node: Node) -> int:
    return sum(value.element_count or 0 for value in map(graph.constant, node.inputs) if value)


@model_rule("slow-operator")
def zipmap(model: Model, evidence: Evidence) -> Iterator[Observation]:
    for graph, node in model.graph.walk():
        if node.op_type != "ZipMap":
            continue
        shape = graph.value(node.input(0)).shape or (None, None)
        rows = shape[0] if len(shape) > 1 else 1
        if isinstance(rows, int) and rows < _FEWEST_COSTLY_ROWS:
            continue
        seen = Observation(
            "ZipMap builds one dictionary for each row, which is slow on batches.",
            severity="warning" if isinstance(rows, int) else "note",
            remedy=Remedy(
                "Return the probabilities as a tensor: in skl2onnx, convert with "
                "`options={'zipmap': False}`. The output's type changes."
            ),
            cost=30,
        )
        yield from weighed(seen, [node], model.graph, evidence)


@rule("slow-operator")
def operators_in_profile(evidence: Evidence) -> Iterator[Observation]:
    for op_type in ("STFT", "Einsum"):
        advice = "Run `ortdoctor fix MODEL -o OUT`, which tries a faster spelling."
        yield from costly_in_sent_profile(evidence, op_type, advice)
    yield from costly_in_sent_profile(evidence, "ZipMap", "Convert the model again without ZipMap.")
