"""Quantized models that are slower than they should be."""

from collections.abc import Iterator
from dataclasses import replace

from ortdoctor.checks.commands import fix_command
from ortdoctor.checks.evidence import Evidence
from ortdoctor.checks.registry import Observation, model_rule, rule
from ortdoctor.checks.weighing import (
    COSTLY_SHARE,
    NEGLIGIBLE_SHARE,
    costly_in_sent_profile,
    kept_by_ort,
    weighed,
)
from ortdoctor.model.graph import Graph, Model, Node
from ortdoctor.releases import NEWEST_KNOWN, Release
from ortdoctor.schema.finding import Remedy
from ortdoctor.words import counted, size

_INT8_ACCURACY = 4
_FLOAT_LAYERS = ("Conv", "FusedConv", "MatMul", "FusedMatMul", "Gemm", "FusedGemm")
_SMALLEST_COSTLY_WEIGHTS = 100_000
_FAST_DENSE_CONV_INTEGER: Release = (1, 31)
_FUSES_4_BIT_MATMUL: Release = (1, 19)
_FUSES_8_BIT_MATMUL: Release = (1, 25)


@model_rule("slow-quantized-kernel")
def conv_integer(model: Model, evidence: Evidence) -> Iterator[Observation]:
    convs = [(graph, node) for graph, node in model.graph.walk() if node.op_type == "ConvInteger"]
    signed = sum(graph.value(node.input(1)).dtype == "int8" for graph, node in convs)
    grouped = 10 * sum(node.attributes.get("group", 1) != 1 for _, node in convs) > len(convs)
    slow = signed or grouped or (evidence.release or NEWEST_KNOWN) < _FAST_DENSE_CONV_INTEGER
    message = (
        f"Dynamic quantization left {counted(len(convs), 'ConvInteger node')}, and that kernel is "
        f"{'slower than' if slow else 'little or no faster than'} a float Conv."
    )
    advice = (
        "Quantize again with Conv left in float (`op_types_to_quantize=['MatMul']`), "
        "or quantize statically with uint8 activations."
    )
    seen = Observation(message, remedy=Remedy(advice), cost=4)
    if signed:
        advice = f"Store the weights as uint8, which keeps the outputs. To win more: {advice}"
        seen = Observation(
            message,
            details=[
                f"The weights of {signed:,} are signed (int8), which has no fast path on x64."
            ],
            remedy=Remedy(advice, fix_command(model, evidence), fix="unsigned-quantization"),
            cost=20,
        )
    for found in weighed(seen, [node for _, node in convs], model.graph, evidence):
        yield found if slow else replace(found, severity="note", remedy=None, cost=1)


@model_rule("slow-quantized-kernel")
def signed_activations(model: Model, evidence: Evidence) -> Iterator[Observation]:
    if evidence.environment and "NEON" in evidence.environment.cpu_features:
        return  # On ARM, int8 is the fast path.
    nodes = [
        node
        for graph, node in model.graph.walk()
        if node.op_type == "QLinearConv" and graph.value(node.input(2)).dtype == "int8"
    ]
    seen = Observation(
        f"The activations of {counted(len(nodes), 'QLinearConv node')} are signed (int8), "
        "which has no fast path on x64.",
        remedy=Remedy(
            "Use uint8 activations, or quantize again in the QDQ format.",
            fix_command(model, evidence),
            fix="unsigned-activations",
        ),
        cost=15,
    )
    yield from weighed(seen, nodes, model.graph, evidence)


@model_rule("slow-quantized-kernel")
def float_accuracy_level(model: Model, evidence: Evidence) -> Iterator[Observation]:
    """A level that is set, whichever it is, was somebody's choice."""
    nodes = [
        node
        for _, node in model.graph.walk()
        if node.op_type == "MatMulNBits" and not node.attributes.get("accuracy_level")
    ]
    seen = Observation(
        f"With no accuracy level set, the CPU multiplies in floating point in "
        f"{counted(len(nodes), 'MatMulNBits node')}.",
        remedy=Remedy(
            f"Set `accuracy_level={_INT8_ACCURACY}`, which rounds the activations to int8, so that "
            "a language model can pick other tokens. `ortdoctor fix --quantize` does so within a "
            "budget of error."
        ),
        cost=3,
    )
    yield from weighed(seen, nodes, model.graph, evidence)


@model_rule("quantized-in-float")
def quantized_in_float(model: Model, evidence: Evidence) -> Iterator[Observation]:
    """The graph that ORT runs, against the one that the quantizer meant."""
    graph, ran = model.graph, evidence.details
    layers = [
        node
        for node in graph.nodes
        if node.op_type in ("Conv", "MatMul", "Gemm") and graph.constant(_unpacked(graph, node, 1))
        if _has_quantized_activation(graph, node)
    ]
    left = [node for node in layers if ran.op_types.get(node.name) in _FLOAT_LAYERS]
    share = sum(ran.node_ms[node.name] for node in left) / (sum(ran.node_ms.values()) or 1)
    if share < NEGLIGIBLE_SHARE or "cpu" not in evidence.providers:
        return
    signed = any(graph.value(_unpacked(graph, node, 0)).dtype == "int8" for node in left)
    cause = "ORT fuses a layer only if its result is quantized too, to the type of its input."
    advice = "Quantize again, and leave out no node between two layers."
    if signed:
        cause = "On x64, ORT cannot fuse a layer beside an int8 tensor that several nodes read."
        advice = "Quantize again with uint8 activations (`activation_type=QuantType.QUInt8`)."
    yield Observation(
        f"{len(left):,} of the {counted(len(layers), 'quantized layer')} run in float, and take "
        f"{share:.0%} of the run. {cause}",
        basis="measured",
        severity="warning" if share >= COSTLY_SHARE else "note",
        provider="cpu",
        nodes=[node.name for node in left],
        remedy=Remedy(f"{advice} Or give the float model to `ortdoctor fix --quantize`."),
        cost=1 + share,
    )


def _unpacked(graph: Graph, node: Node, position: int) -> str:
    source = graph.maker(node.input(position), "DequantizeLinear")
    return source.input(0) if source else ""


@model_rule("weight-only-dequantize")
def weight_only_dequantize(model: Model, evidence: Evidence) -> Iterator[Observation]:
    release = evidence.release or NEWEST_KNOWN
    graphs = {node: graph for graph, node in model.graph.walk() if _unpacks_weight(graph, node)}
    nodes = kept_by_ort(list(graphs), evidence)
    if nodes is None:
        nodes = [node for node, graph in graphs.items() if not _is_fused(graph, node, release)]
    elements = sum(graphs[node].value(node.input(0)).element_count or 0 for node in nodes)
    if elements < _SMALLEST_COSTLY_WEIGHTS:
        return
    seen = Observation(
        f"Only the weights are quantized, so every run turns {counted(len(nodes), 'weight')} "
        f"back into {size(elements * 4)} of floats.",
        remedy=Remedy(
            "Store these weights as floats, which makes the file larger. To keep it small, set "
            "the session entry `session.disable_quant_qdq` to `1`, and ORT unpacks them once.",
            fix_command(model, evidence),
            fix="fold-dequantize",
        ),
        cost=2.5,
    )
    yield from weighed(seen, nodes, model.graph, evidence)


def _unpacks_weight(graph: Graph, node: Node) -> bool:
    """Where the activation is quantized too, ORT puts an integer kernel in place of both."""
    return (
        node.op_type == "DequantizeLinear"
        and graph.constant(node.input(0)) is not None
        and any(not _has_quantized_activation(graph, user) for user in graph.readers(node))
    )


def _has_quantized_activation(graph: Graph, node: Node) -> bool:
    sources = (graph.maker(name, "DequantizeLinear") for name in node.inputs)
    return any(source and not graph.constant(source.input(0)) for source in sources)


def _is_fused(graph: Graph, node: Node, release: Release) -> bool:
    """Whether this release turns the node and its one user into MatMulNBits."""
    users = graph.readers(node)
    if len(users) != 1 or users[0].attributes.get("transB"):
        return False
    if release >= _FUSES_8_BIT_MATMUL:
        return users[0].op_type in ("MatMul", "Gemm")
    is_4_bit = graph.value(node.input(0)).dtype in ("int4", "uint4")
    return users[0].op_type == "MatMul" and is_4_bit and release >= _FUSES_4_BIT_MATMUL


@rule("slow-quantized-kernel")
def conv_integer_in_profile(evidence: Evidence) -> Iterator[Observation]:
    advice = "Quantize again with Conv left in float, or statically with uint8 activations."
    yield from costly_in_sent_profile(evidence, "ConvInteger", advice)
