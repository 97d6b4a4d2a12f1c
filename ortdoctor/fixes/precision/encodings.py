"""The ways to run a layer on fewer bits, and the model that results from a choice of them."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import onnx_ir as ir

from ortdoctor.edit.editor import ORT_DOMAIN, Editor, Replacement
from ortdoctor.edit.queries import Array
from ortdoctor.fixes.fix import Draft
from ortdoctor.fixes.precision import static
from ortdoctor.fixes.precision.calibration import Calibration
from ortdoctor.fixes.precision.layers import INT8_ARITHMETIC, Kind, Layer, layers_of
from ortdoctor.fixes.precision.rounding import balancing, column_scales, to_blocks, to_int8
from ortdoctor.model.skeleton import Skeleton
from ortdoctor.releases import Release

SWITCHES = "ortdoctor:switches"
"""The input of a switchable model: one truth value for each layer."""


class _Parts:
    """What the layers of one model share while it is built."""

    def __init__(self, seen: Calibration, layers: Sequence[Layer]) -> None:
        self.seen = seen
        self._readers = defaultdict(list)
        for layer in layers:
            self._readers[layer.source.name].append(layer)
        self._inputs: dict[str, tuple[Sequence[ir.Value], Array]] = {}

    def quantized_input(self, new: Replacement, layer: Layer) -> tuple[Sequence[ir.Value], Array]:
        """DynamicQuantizeLinear's outputs, and the factor of each channel that was taken out."""
        if (name := layer.source.name or "") not in self._inputs:
            weights = np.concatenate([other.weights() for other in self._readers[name]], axis=1)
            factors, source = balancing(self.seen.channels[name], weights), layer.source
            if factors is not None:
                source = new.op("Mul", source, 1 / factors)
            outputs = new.outputs_of("DynamicQuantizeLinear", 3, source)
            self._inputs[name] = outputs, np.ones(1, np.float32) if factors is None else factors
        return self._inputs[name]

    def corrected(self, new: Replacement, layer: Layer, result: ir.Value, lost: Array) -> ir.Value:
        """With the bias, and with what the rounding of the weights loses on the mean input."""
        bias = layer.bias() + self.seen.channels[layer.source.name or ""].mean @ lost
        return new.op("Add", result, bias.astype(np.float32))


def _dynamic(new: Replacement, layer: Layer, parts: _Parts) -> ir.Value:
    (steps, scale, zero), factors = parts.quantized_input(new, layer)
    weights = layer.weights() * factors[:, None]
    scales = column_scales(weights).astype(np.float32)
    stored = to_int8(weights, scales)
    sums = new.op("MatMulInteger", steps, stored, zero, np.zeros(len(scales), np.int8))
    result = new.op("Mul", new.op("Cast", sums, to=1), new.op("Mul", scale, scales))
    return parts.corrected(new, layer, result, (weights - stored * scales) / factors[:, None])


def _blocked(bits: int, size: int, new: Replacement, layer: Layer, parts: _Parts) -> ir.Value:
    weights = layer.weights()
    blocks = to_blocks(weights, bits, size)
    sizes = {"K": layer.shape[0], "N": layer.shape[1], "bits": bits, "block_size": size}
    inputs = (layer.source, blocks.data, blocks.scales)
    result = new.op(
        "MatMulNBits", *inputs, domain=ORT_DOMAIN, accuracy_level=INT8_ARITHMETIC, **sizes
    )
    return parts.corrected(new, layer, result, weights - blocks.rounded)


def _int8_arithmetic(new: Replacement, layer: Layer, _: _Parts) -> ir.Value:
    node = layer.node
    return new.like(node, *node.inputs, domain=ORT_DOMAIN, accuracy_level=INT8_ARITHMETIC)


def _static(new: Replacement, layer: Layer, parts: _Parts) -> ir.Value:
    """Alone, between two float layers."""
    name, seen = layer.source.name or "", parts.seen
    source = static.round_trip(new, layer.source, seen.grids[name])
    result = static.int8_conv(new, layer, source, seen.grids[name], seen.means[name])
    return static.round_trip(new, result, seen.grids[layer.key])


@dataclass(frozen=True, eq=False)
class Encoding:
    title: str
    kind: Kind
    build: Callable[[Replacement, Layer, _Parts], ir.Value]
    kernel: tuple[str, str]
    """The domain and operator that a provider needs, to gain by it."""
    since: Release = (1, 17)


_NBITS = (ORT_DOMAIN, "MatMulNBits")
DYNAMIC = Encoding("dynamic int8", "product", _dynamic, ("", "DynamicQuantizeLinear"))
STATIC = Encoding("static int8", "conv", _static, ("", "QLinearConv"))
FASTEST = (DYNAMIC, STATIC, Encoding("int8 arithmetic", "packed", _int8_arithmetic, _NBITS))
"""For each kind of layer, the one that most often is."""
ENCODINGS = (
    *FASTEST,
    Encoding("8-bit weights", "product", partial(_blocked, 8, 64), _NBITS, (1, 22)),
    Encoding("4-bit weights", "product", partial(_blocked, 4, 32), _NBITS),
)

Plan = Mapping[str, Encoding]
"""By layer. Those that it lacks stay as they are."""


def is_calibrated(layer: Layer, seen: Calibration) -> bool:
    name = layer.source.name
    if layer.kind == "conv":
        return name in seen.means and name in seen.grids and layer.key in seen.grids
    return layer.key in seen.multiplications and (layer.kind == "packed" or name in seen.channels)


def encoded(draft: Draft, plan: Plan, seen: Calibration) -> Skeleton:
    editor = Editor(draft.edit())
    layers = [(one, plan[one.key]) for one in layers_of(editor.model) if one.key in plan]
    parts = _Parts(seen, [layer for layer, encoding in layers if encoding is DYNAMIC])
    for layer, encoding in layers:
        if encoding is not STATIC:
            new = editor.replacing(layer.result)
            new.commit(encoding.build(new, layer, parts))
    convs = [layer for layer, encoding in layers if encoding is STATIC]
    static.quantize_convs(editor, convs, seen.grids, seen.means)
    return draft.skeleton


def switchable(draft: Draft, plan: Plan, seen: Calibration) -> Skeleton:
    """Each layer of the plan, in its order, is in an If. One session can then try each alone."""
    editor, places = Editor(draft.edit()), {key: place for place, key in enumerate(plan)}
    switches = ir.val(SWITCHES, ir.DataType.BOOL, [len(plan)])
    editor.model.graph.inputs.insert(0, switches)
    for layer in [layer for layer in layers_of(editor.model) if layer.key in plan]:
        new = editor.replacing(layer.result)
        switch = new.op("Gather", switches, [places[layer.key]])
        on = new.branch(partial(plan[layer.key].build, new, layer, _Parts(seen, [layer])))
        off = new.branch(partial(_as_it_is, new, layer))
        new.commit(new.op("If", switch, then_branch=on, else_branch=off))
    return draft.skeleton


def _as_it_is(new: Replacement, layer: Layer) -> ir.Value:
    node, last = layer.node, layer.last
    result = new.like(node, *node.inputs, domain=node.domain)
    inputs = [result if value is node.outputs[0] else value for value in last.inputs]
    return result if last is node else new.like(last, *inputs)
