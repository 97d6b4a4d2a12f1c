"""Turn a normalization over the last axis, however it is spelt, into one that ORT runs fused."""

from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from ortdoctor.fixes.rewrites.editing import Editor, Replacement, for_each
from ortdoctor.fixes.rewrites.matching import Array, operand, produced_by, rank, scalar, size
from ortdoctor.fixes.rewrites.probing import Spelling, arguments_of, spellings

_FUSED_BY_ORT = ["ReduceMean", "Sub", "Pow", "ReduceMean", "Add", "Sqrt", "Div", "Mul", "Add"]
# The rows that are probed: from those that the epsilon rules to those that a clamp would cut.
_ROW_SCALES = np.logspace(-9, 9, 37)
_ANY_WIDTH = 8


@dataclass(frozen=True)
class _Normalization:
    """`(x - mean) / sqrt(variance + epsilon) * gain + bias`."""

    spelling: Spelling
    epsilon: float
    gain: Array
    bias: Array


@for_each("Sqrt", "Pow")
def respell(root: ir.Node, editor: Editor) -> None:
    found = _match(root)
    if found is None:
        return
    x = found.spelling.argument
    is_transposed = produced_by(x, "Transpose") is not None
    if [node.op_type for node in found.spelling.nodes] == _FUSED_BY_ORT and not is_transposed:
        return
    new = editor.replacing(found.spelling.result)
    if size(x, -1) and editor.opset >= 17:
        new.commit(new.op("LayerNormalization", x, found.gain, found.bias, epsilon=found.epsilon))
    elif width := size(x, -1):
        if is_transposed:  # ORT would push it through, and then not fuse the other axis.
            x = new.op("Reshape", x, [0] * ((rank(x) or 1) - 1) + [width])
        new.commit(_spell_out(x, found, new))
    elif rank(x) == 3 and (channel_count := size(x, 1)):
        # LayerNormalization needs a gain as long as the axis, and this axis has no fixed length.
        gain, bias = (np.full(channel_count, part[0]) for part in (found.gain, found.bias))
        new.commit(new.op("InstanceNormalization", x, gain, bias, epsilon=found.epsilon))


def _spell_out(x: ir.Value, found: _Normalization, new: Replacement) -> ir.Value:
    centred = new.op("Sub", x, new.on_axes("ReduceMean", x, [-1]))
    variance = new.on_axes("ReduceMean", new.op("Pow", centred, 2.0), [-1])
    unit = new.op("Div", centred, new.op("Sqrt", new.op("Add", variance, found.epsilon)))
    return new.op("Add", new.op("Mul", unit, found.gain), found.bias)


def _match(root: ir.Node) -> _Normalization | None:
    """The longest spelling whose square root is this node."""
    add = produced_by(operand(root, 0), "Add")
    epsilon = next(filter(None, map(scalar, add.inputs)), 0.0) if add else 0.0
    if epsilon <= 0:
        return None
    for x in arguments_of(root):
        rows = np.random.default_rng(0).normal(
            1, size=(len(_ROW_SCALES), size(x, -1) or _ANY_WIDTH)
        )
        rows *= _ROW_SCALES[:, np.newaxis]
        unit = (rows - rows.mean(1, keepdims=True)) / np.sqrt(rows.var(1, keepdims=True) + epsilon)
        for spelling in reversed(list(spellings(x, root, rows))):
            if line := _fit_line(unit, spelling.samples):
                return _Normalization(spelling, epsilon, *line)
    return None


def _fit_line(unit: Array, samples: Array) -> tuple[Array, Array] | None:
    """The gain and the bias of each column, if they explain the samples."""
    if samples.shape != unit.shape or unit.shape[1] < 2 or not np.isfinite(samples).all():
        return None
    gain = ((unit - unit.mean(0)) * samples).mean(0) / unit.var(0)
    bias = (samples - gain * unit).mean(0)
    if not np.allclose(gain * unit + bias, samples, rtol=0, atol=1e-9 * np.abs(samples).max()):
        return None
    return gain.astype(np.float32), bias.astype(np.float32)
