"""Write ConvInteger as MatMulInteger, whose kernel packs its weights once and takes them signed."""

import math
from itertools import groupby, product

import numpy as np
import onnx_ir as ir

from ortdoctor.edit.editor import Editor, Replacement
from ortdoctor.edit.queries import (
    Array,
    constant,
    has_explicit_pads,
    ints,
    operand,
    optional_operand,
    sole_consumer,
)
from ortdoctor.fixes.rewrites.applying import FOR_THE_CPU, for_each, rewrite

_FEWEST_CHANNELS = 16
_MOST_TAPS = 25
_LARGEST_PAIR = 128
"""Without VNNI, x64 adds two neighbouring products with uint8 values in 16 bits."""
_MOST_REPEATED = 0.1
_END = 2**62


@rewrite(
    "conv-integer-to-matmul",
    "Write ConvInteger as MatMulInteger",
    operators={"ConvInteger"},
    caution=FOR_THE_CPU,
    only_for_the_cpu=True,
)
@for_each("ConvInteger")
def as_product(conv: ir.Node, editor: Editor) -> None:
    weights = _centred_weights(conv)
    if weights is None or operand(conv, 0).dtype != ir.DataType.UINT8:
        return
    if not has_explicit_pads(conv) or conv.attributes.get_int("group", 1) != 1:
        return
    kernel = weights.shape[2:]
    if min(weights.shape[:2]) < _FEWEST_CHANNELS or math.prod(kernel) > _MOST_TAPS:
        return
    matrix, repeated = _without_saturation(np.moveaxis(weights, 1, -1).reshape(len(weights), -1).T)
    if len(repeated) > _MOST_REPEATED * len(matrix):
        return
    new, zero = editor.replacing(conv.outputs[0]), optional_operand(conv, 2)
    last = len(kernel) + 1
    parts = _taps(new, conv, new.transpose(operand(conv, 0), [0, *range(2, last + 1), 1]), kernel)
    channels = weights.shape[1]
    for tap, rows in groupby(repeated, lambda row: row // channels):
        parts.append(new.op("Gather", parts[tap], [row % channels for row in rows], axis=last))
    patches = new.op("Concat", *parts, axis=last) if len(parts) > 1 else parts[0]
    sums = new.op("MatMulInteger", patches, matrix, *filter(None, [zero]))
    new.commit(new.transpose(sums, [0, last, *range(1, last)]))


def _centred_weights(conv: ir.Node) -> Array | None:
    """Less their zero point, if int8 can then hold them."""
    weights, given = constant(operand(conv, 1)), optional_operand(conv, 3)
    zero = constant(given) if given else np.zeros(1, np.int16)
    if weights is None or zero is None or not sole_consumer(operand(conv, 1)):
        return None
    centred = weights.astype(np.int16) - zero.reshape(-1, *[1] * (weights.ndim - 1))
    return centred if centred.min() >= -128 and centred.max() <= 127 else None


def _without_saturation(matrix: Array) -> tuple[Array, list[int]]:
    """A row that could saturate with its neighbour moves to the end, with a row of zeros."""
    even = len(matrix) - len(matrix) % 2
    risky = np.abs(matrix[0:even:2] + matrix[1:even:2]).max(axis=1) > _LARGEST_PAIR
    rows = 2 * np.flatnonzero(risky) + 1
    moved = np.zeros((2 * len(rows), matrix.shape[1]), matrix.dtype)
    moved[1::2], matrix = matrix[rows], matrix.copy()
    matrix[rows] = 0
    return np.concatenate([matrix, moved]).astype(np.int8), np.repeat(rows, 2).tolist()


def _taps(new: Replacement, conv: ir.Node, x: ir.Value, kernel: tuple[int, ...]) -> list[ir.Value]:
    """For each position in the kernel, the input as that position sees it. Channels are last."""
    count, ones = len(kernel), [1] * len(kernel)
    strides, dilations = ints(conv, "strides", ones), ints(conv, "dilations", ones)
    if any(pads := ints(conv, "pads")):
        zero = optional_operand(conv, 2)
        filler = [new.op("Reshape", zero, np.zeros(0, np.int64))] if zero else []
        x = new.op("Pad", x, [0, *pads[:count], 0, 0, *pads[count:], 0], *filler)
    if list(kernel) == strides == ones:
        return [x]
    parts = []
    for tap in product(*map(range, kernel)):
        starts = [at * step for at, step in zip(tap, dilations, strict=True)]
        ends = [
            (at + 1 - k) * step or _END for at, k, step in zip(tap, kernel, dilations, strict=True)
        ]
        parts.append(new.op("Slice", x, starts, ends, list(range(1, count + 1)), strides))
    return parts
