"""Finds the weights whose shapes do not fit their operator. ORT loads most, and fails on a run."""

import math
from collections.abc import Callable, Iterator
from statistics import mode
from typing import NamedTuple

from ortdoctor.model.graph import Graph, Node
from ortdoctor.words import counted, quoted, shape_text

_GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


class Misfit(NamedTuple):
    node: Node
    problem: str
    """Completes a sentence that starts with the node."""


def misfits(graph: Graph) -> Iterator[Misfit]:
    """Of the main graph alone, as a branch may never run."""
    # onnx and ORT can differ by one on the size of such a pool, and so on every size after it.
    has_doubt = any(node.attributes.get("ceil_mode") for node in graph.nodes)
    for node in graph.nodes:
        is_safe = not has_doubt or node.op_type in _BY_CHANNELS
        if not node.domain and is_safe and (check := _CHECKS.get(node.op_type)):
            for problem in check(graph, node):
                yield Misfit(node, problem)
                break


def _size(graph: Graph, name: str, axis: int) -> int | None:
    shape = graph.value(name).shape or ()
    size = shape[axis] if -len(shape) <= axis < len(shape) else None
    return size if isinstance(size, int) and size > 0 else None


def _weight(graph: Graph, name: str) -> tuple[int, ...] | None:
    value = graph.constant(name)
    return value.fixed_shape if value and name not in graph.inputs else None


def _vector(graph: Graph, name: str, role: str, wanted: int | None, of: str) -> Iterator[str]:
    shape = _weight(graph, name)
    if wanted and shape is not None and math.prod(shape) != wanted:
        held = counted(math.prod(shape), "value")
        yield f"has a {role} {quoted(name)} of {held} for {counted(wanted, of)}"


def _conv(graph: Graph, node: Node) -> Iterator[str]:
    shape, groups = _weight(graph, node.input(1)), node.attributes.get("group", 1)
    if shape is None or len(shape) < 3 or not isinstance(groups, int) or groups < 1:
        return
    weights = f"weights {quoted(node.input(1))} of shape {shape_text(shape)}"
    outputs, inputs = shape[0], shape[1] * groups
    if node.op_type == "ConvTranspose":
        outputs, inputs = inputs, outputs
    if (channels := _size(graph, node.input(0), 1)) and channels != inputs:
        yield f"gets {counted(channels, 'channel')}, and its {weights} take {inputs:,}"
    if (
        (kernel := node.attributes.get("kernel_shape"))
        and isinstance(kernel, list)
        and tuple(kernel) != shape[2:]
    ):
        yield f"states a kernel of {shape_text(kernel)}, and has {weights}"
    if shape[0] % groups:
        yield f"has {counted(groups, 'group')}, which do not divide its {weights}"
    if node.op_type != "ConvInteger":
        yield from _vector(graph, node.input(2), "bias", outputs, "output channel")


def _product(graph: Graph, node: Node) -> Iterator[str]:
    shape, turned = _weight(graph, node.input(1)), bool(node.attributes.get("transB"))
    if shape is None or len(shape) < 2:
        return
    rows, columns = shape[-2:][:: -1 if turned else 1]
    width = _size(graph, node.input(0), 0 if node.attributes.get("transA") else -1)
    if width and width != rows:
        weights = f"{quoted(node.input(1))} of shape {shape_text(shape)}"
        yield f"gets rows of {counted(width, 'value')}, and its weights {weights} take {rows:,}"
    if (
        node.op_type == "Gemm"
        and (bias := _weight(graph, node.input(2)))
        and bias[-1] not in (1, columns)
    ):
        held = counted(bias[-1], "value")
        yield f"has a bias {quoted(node.input(2))} of {held} for {counted(columns, 'output')}"


def _by_channel(graph: Graph, node: Node) -> Iterator[str]:
    lengths = [math.prod(shape) for name in node.inputs[1:] if (shape := _weight(graph, name))]
    channels = _size(graph, node.input(0), 1) or (mode(lengths) if lengths else None)
    if node.attributes.get("spatial", 1):
        for name, role in zip(node.inputs[1:], ("gain", "bias", "mean", "variance"), strict=False):
            yield from _vector(graph, name, role, channels, "channel")


def _recurrent(graph: Graph, node: Node) -> Iterator[str]:
    hidden = node.attributes.get("hidden_size")
    for name in node.inputs[1:3] if isinstance(hidden, int) else ():
        rows = _GATES[node.op_type] * (hidden or 0)
        if (shape := _weight(graph, name)) and len(shape) == 3 and shape[1] != rows:
            yield f"has weights {quoted(name)} with {shape[1]:,} rows, and needs {rows:,}"


def _transpose(graph: Graph, node: Node) -> Iterator[str]:
    order, shape = node.attributes.get("perm"), graph.value(node.input(0)).shape
    if isinstance(order, list) and order and shape and sorted(order) != list(range(len(shape))):
        yield f"has the order of axes {order} for a tensor with {len(shape)}"


def _layer_norm(graph: Graph, node: Node) -> Iterator[str]:
    for name, role in zip(node.inputs[1:], ("gain", "bias"), strict=False):
        if (
            (shape := _weight(graph, name))
            and len(shape) == 1 < shape[0]
            and node.attributes.get("axis", -1) == -1
        ):
            yield from _vector(graph, name, role, _size(graph, node.input(0), -1), "feature")


def _grid(graph: Graph, node: Node) -> Iterator[str]:
    axis, shape = node.attributes.get("axis", 1), _weight(graph, node.input(1))
    if (
        shape
        and len(shape) == 1 < shape[0]
        and isinstance(axis, int)
        and not node.attributes.get("block_size")
    ):
        yield from _vector(
            graph, node.input(1), "scale", _size(graph, node.input(0), axis), "channel"
        )


def _elementwise(graph: Graph, node: Node) -> Iterator[str]:
    for name, other in (node.inputs, node.inputs[::-1]) if len(node.inputs) == 2 else ():
        for axis, own in enumerate(reversed(shape := _weight(graph, name) or ()), start=1):
            if own > 1 and (size := _size(graph, other, -axis)) not in (None, 1, own):
                constant = f"the constant {quoted(name)} of shape {shape_text(shape)}"
                yield f"meets an axis of {size:,} with {constant}, which has {own:,} there"


_BY_CHANNELS: dict[str, Callable[[Graph, Node], Iterator[str]]] = {
    **dict.fromkeys(("Conv", "ConvInteger", "ConvTranspose"), _conv),
    **dict.fromkeys(("BatchNormalization", "InstanceNormalization"), _by_channel),
}
_CHECKS = {
    **_BY_CHANNELS,
    **dict.fromkeys(("Gemm", "MatMul", "MatMulInteger"), _product),
    **dict.fromkeys(("QuantizeLinear", "DequantizeLinear"), _grid),
    **dict.fromkeys(("Add", "Sub", "Mul", "Div", "PRelu"), _elementwise),
    "LayerNormalization": _layer_norm,
    "Transpose": _transpose,
    **dict.fromkeys(_GATES, _recurrent),
}
