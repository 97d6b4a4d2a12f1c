"""Fills each kind of input with plausible values.

Seed 0 gives the values that are timed: full masks and lengths, and an empty state. Other seeds
also pad and shorten, so that a comparison of outputs notices a model that ignores them.
"""

from dataclasses import dataclass

import numpy as np

from ortdoctor.workload.sizes import SAMPLE_RATE
from ortdoctor.workload.usage import Usage

DEFAULT_ID_LIMIT = 100
_WORDS = ("the", "model", "runs", "on", "short", "english", "text", "with", "common", "words")
_LINE_PIXELS = 24


@dataclass(frozen=True)
class Context:
    """What an input's values must agree with."""

    seed: int
    length: int
    """Of the main sequence."""
    past: int
    image_size: tuple[int, int]
    id_limit: int | None


def describe_values(usage: Usage, context: Context) -> str:
    if usage.categories:
        return "categories that the model knows"
    return {
        "image": "a synthetic picture with lines of text-like strokes",
        "audio": "a tone with noise",
        "features": "normal noise",
        "positive": "uniform noise from 0.1 to 1",
        "embedding": "faint normal noise",
        "factor": "1",
        "state": "zeros",
        "mask": "all ones",
        "padding": "zeros, for no padding",
        "ids": f"random integers below {_id_limit(usage, context):,}",
        "segments": "zeros",
        "positions": f"counting up from {context.past}",
        "lengths": f"the full length, {context.length + context.past}",
        "sample-rate": f"{SAMPLE_RATE} Hz",
        "image-size": "the image's size",
        "count": "1",
        "flag": "true",
        "has-cache": "true" if context.past else "false, as the cache is empty",
        "cached-tokens": f"the length of the cache, {context.past}",
        "last-position": f"the last position, {context.length + context.past - 1}",
        "text": "English words",
    }[usage.kind]


def constant_value(usage: Usage, context: Context) -> int | None:
    """What generated warm-up code must fill an input with, where a 1 would not do."""
    if usage.kind in ("state", "segments", "padding"):
        return 0
    if usage.kind == "ids" and _id_limit(usage, context) < 2:
        return 0
    lengths = context.length + context.past
    return {
        "lengths": lengths,
        "sample-rate": SAMPLE_RATE,
        "has-cache": int(context.past > 0),
        "cached-tokens": context.past,
        "last-position": lengths - 1,
    }.get(usage.kind)


def make_values(
    usage: Usage, shape: list[int], context: Context, random: np.random.Generator
) -> np.ndarray:
    """In a wide type, which the caller narrows to the input's own."""
    varied = context.seed != 0
    match usage.kind:
        case "image":
            return _picture(shape, random)
        case "audio":
            steps = np.arange(np.prod(shape), dtype=np.float32).reshape(shape)
            tone = np.sin(steps * np.float32(random.uniform(0.05, 0.2)))
            return np.asarray(0.3 * tone + 0.05 * _normal(shape, random))
        case "features":
            return _normal(shape, random)
        case "positive":
            return np.asarray(0.1 + 0.9 * random.random(shape, np.float32))
        case "embedding":
            return np.asarray(0.1 * _normal(shape, random))
        case "state":
            return 0.1 * _normal(shape, random) if varied else np.zeros(shape, np.float32)
        case "mask":
            return _padded_mask(shape, context.seed) if varied else np.ones(shape, np.float32)
        case "padding":
            return 1 - _padded_mask(shape, context.seed) if varied else np.zeros(shape, np.float32)
        case "ids":
            limit = _id_limit(usage, context)
            return np.asarray(random.integers(int(limit > 2), limit, shape))  # 0 often pads.
        case "segments":
            limit = min(2, _id_limit(usage, context)) if varied else 1
            return np.asarray(random.integers(0, limit, shape))
        case "positions":
            return np.broadcast_to(context.past + np.arange(shape[-1]) if shape else 0, shape)
        case "lengths":
            shortened = context.length // 4 if varied and not context.past else 0
            return np.full(shape, context.length + context.past - shortened)
        case "sample-rate" | "has-cache" | "cached-tokens" | "last-position":
            return np.full(shape, constant_value(usage, context))
        case "image-size":
            return np.resize(context.image_size, shape)
        case "text":
            return np.asarray(random.choice(_WORDS, shape)).astype(object)
    return np.ones(shape, np.float32)


def _id_limit(usage: Usage, context: Context) -> int:
    return min(filter(None, (usage.index_limit, context.id_limit)), default=DEFAULT_ID_LIMIT)


def _normal(shape: list[int], random: np.random.Generator) -> np.ndarray:
    return np.asarray(random.standard_normal(shape, np.float32))


def _padded_mask(shape: list[int], seed: int) -> np.ndarray:
    """Padded on the right for odd seeds, and on the left for even ones."""
    mask = np.ones(shape, np.float32)
    if shape and (padding := shape[-1] // 3):
        mask[..., slice(-padding, None) if seed % 2 else slice(padding)] = 0
    return mask


def _picture(shape: list[int], random: np.random.Generator) -> np.ndarray:
    """Values from -1 to 1. Detectors answer plain noise with all zeros, which proves nothing."""
    if len(shape) != 4:
        return _normal(shape, random)
    channels_last = shape[3] <= 4 < shape[1]
    batch, channels, height, width = np.array(shape)[[0, 3, 1, 2]] if channels_last else shape
    rows, columns = np.arange(height)[:, None], np.arange(width)
    on_a_line = (rows % (2 * _LINE_PIXELS) >= _LINE_PIXELS // 2) & (
        rows % (2 * _LINE_PIXELS) < 3 * _LINE_PIXELS // 2
    )
    strokes = random.random((batch, 1, height // 6 + 1, width // 3 + 1)) < 0.5
    ink = strokes[..., rows // 6, columns // 3] & on_a_line & (columns % 15 < 12)
    tint = random.uniform(0.6, 0.9, (batch, channels, 1, 1)).astype(np.float32)
    noise = 0.2 * random.random((batch, channels, height, width), np.float32) - 0.1
    picture = np.where(ink, -tint, tint) + noise
    return np.asarray(picture.transpose(0, 2, 3, 1) if channels_last else picture)
