"""Rounds weights and chooses ranges. It is all numpy, and knows no graph.

ORT's own quantizers are not used. They cannot keep pairs of weights from saturating, other than by
giving up a bit, and they neither balance channels nor correct biases.
"""

from typing import NamedTuple

import numpy as np

from ortdoctor.edit.queries import Array

_TINY = 1e-12
_EXPONENTS = (0.3, 0.5, 0.7)
_MOST_COLUMNS = 256
_MOST_BALANCING = 1e3
_SHRINKS = (1.0, 0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3)


class Channels(NamedTuple):
    """What a product's input held, for each of its channels."""

    low: Array
    high: Array
    mean: Array
    mean_square: Array


class Grid(NamedTuple):
    scale: Array
    zero_point: Array


def column_scales(matrix: Array) -> Array:
    """For int8. Without VNNI, x64 adds two neighbouring products in 16 bits, so pairs count too."""
    even = len(matrix) - len(matrix) % 2
    pairs = np.abs(matrix[0:even:2] + matrix[1:even:2]).max(axis=0, initial=0)
    return np.asarray(np.maximum(np.maximum(np.abs(matrix).max(axis=0), pairs) / 127, _TINY))


def to_int8(matrix: Array, scales: Array) -> Array:
    return np.ascontiguousarray(np.rint(matrix / scales).astype(np.int8))


def balancing(seen: Channels, weights: Array) -> Array | None:
    """Divides the input's channels and multiplies the rows, where that leaves less noise."""
    peaks = np.maximum(-seen.low, seen.high)
    peaks = np.maximum(peaks, peaks.mean() / 2 + _TINY)  # A channel may be quiet only by chance.
    some = weights[:, :: max(1, weights.shape[1] // _MOST_COLUMNS)]
    norms = np.maximum(np.linalg.norm(some, axis=1), _TINY)

    def noise(factors: Array) -> float:
        step = (max(0, (seen.high / factors).max()) - min(0, (seen.low / factors).min())) / 255
        of_input = step**2 * np.square(norms * factors).sum()
        scales = column_scales(some * factors[:, None])
        return float(of_input + (seen.mean_square / factors**2).sum() * np.square(scales).sum())

    choices = [peaks**a / norms ** (1 - a) for a in _EXPONENTS]
    choices = [np.clip(c / np.median(c), 1 / _MOST_BALANCING, _MOST_BALANCING) for c in choices]
    best = min(choices, key=noise).astype(np.float32)
    return best if noise(best) < 0.8 * noise(np.ones_like(best)) else None  # It costs a Mul.


def grid_for(values: Array, low: float, high: float) -> Grid:
    """The uint8 range with the least squared error on `values`, which sample a tensor."""

    def grid(shrink: float) -> Grid:
        start, end = min(low, 0) * shrink, max(high, 0) * shrink
        scale = max((end - start) / 255, _TINY)
        return Grid(np.array(scale, np.float32), np.array(round(-start / scale), np.uint8))

    def error(one: Grid) -> float:
        zero = float(one.zero_point)
        rounded = np.clip(np.rint(values / one.scale), -zero, 255 - zero) * one.scale
        return float(np.square(rounded - values).sum(dtype=np.float64))

    return min(map(grid, _SHRINKS), key=error)


class Blocks(NamedTuple):
    """As MatMulNBits takes them."""

    data: Array
    scales: Array
    rounded: Array
    """The weights that they stand for."""


def to_blocks(matrix: Array, bits: int, block_size: int) -> Blocks:
    rows, columns = matrix.shape
    padded = np.pad(matrix.T, ((0, 0), (0, -rows % block_size))).reshape(columns, -1, block_size)
    middle = 2 ** (bits - 1)
    low, high = padded.min(axis=-1, keepdims=True), padded.max(axis=-1, keepdims=True)
    # The grid reaches one step further below zero, so the largest weight is put there.
    scales = np.where(high > -low, high, low) / np.float32(-middle)
    steps = np.clip(np.rint(padded / np.where(scales, scales, 1)), -middle, middle - 1)
    data = (steps + middle).astype(np.uint8)
    data = data[..., 0::2] | data[..., 1::2] << 4 if bits == 4 else data
    return Blocks(data, scales.ravel(), (steps * scales).reshape(columns, -1)[:, :rows].T)
