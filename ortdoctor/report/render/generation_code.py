"""What the templates of a generation loop need to know of a decoder and its pipeline."""

import re
from typing import NamedTuple

from ortdoctor.model.decoders import successor
from ortdoctor.report.render.stand_ins import CSHARP_TYPES, Feed
from ortdoctor.schema.generation import Generation, PipelinePart
from ortdoctor.schema.model import Cache, Decoder
from ortdoctor.schema.report import Report

LAYER = "<layer>"


class CacheRow(NamedTuple):
    output: str
    input: str
    shape: tuple[int, ...]
    """Before the first call."""
    dtype: str
    kind: str
    axis: int


class LoopPlan(NamedTuple):
    decoder: Decoder
    file: str
    prompt_file: str
    """Empty if `file` takes the prompt too."""
    encoder: PipelinePart | None
    caches: list[CacheRow]
    layers: int
    """If it is not zero, each row stands for so many, whose numbers replace LAYER."""
    feeds: dict[str, Feed]
    """Each input of the decoders that is no cache, for one sequence."""
    others: list[Feed]
    """Stand-ins for what the caller gives: the encoder's inputs, or else the decoder's own."""
    logits_dtype: str


def loop_plan(report: Report, file: str) -> LoopPlan | None:
    """None if the report's files cannot generate from token ids by themselves."""
    if not (report.model and report.model.decoder and report.measurements.scenarios):
        return None
    if report.generation and report.generation.steps_agree is False:
        return None
    model, scenario = report.model, report.measurements.scenarios[0]
    alone = PipelinePart(file, "prompt and steps", model.inputs, scenario.shapes, model.decoder)
    parts = report.pipelines[0].parts if report.pipelines else [alone]
    encoder = parts[0] if parts[0].role == "encoder" else None
    decoders = parts[bool(encoder) :]
    decoder, feeds = decoders[-1].decoder, _feeds(decoders)
    if not (decoder and decoder.logits and decoder.takes_steps):
        return None
    if len(decoders) == 1 and not _takes_prompts(decoder, decoders[0], report.generation):
        return None
    every = [*feeds.values(), *_feeds(parts[:1]).values()]
    if any(feed.dtype not in CSHARP_TYPES for feed in every) or not _takes_ids(decoder, feeds):
        return None
    caches = [_row(cache, feeds.pop(cache.input)) for cache in decoder.caches]
    made = {decoder.tokens, decoder.mask, decoder.switch, *decoder.positions, *decoder.counters}
    others = [feed for feed in feeds.values() if feed.name not in made]
    if encoder and {feed.name for feed in others} - set(encoder.feeds.values()):
        return None
    types = {info.name: info.dtype for info in model.outputs}
    return LoopPlan(
        decoder,
        decoders[-1].file,
        decoders[0].file if len(decoders) > 1 else "",
        encoder,
        *_by_layer(caches),
        feeds,
        list(_feeds([encoder]).values()) if encoder else others,
        types.get(decoder.logits, "float32"),
    )


def _takes_prompts(decoder: Decoder, part: PipelinePart, found: Generation | None) -> bool:
    shape = next(info.shape for info in part.inputs if info.name == decoder.tokens)
    is_fixed = shape and isinstance(shape[-1], int)
    return not (decoder.needs_first_call or is_fixed or (found and found.first_token_ms is None))


def _feeds(parts: list[PipelinePart]) -> dict[str, Feed]:
    feeds = {}
    for part in parts:
        for info in part.inputs:
            measured, declared = part.shapes.get(info.name, []), info.shape or []
            # The first free axis is the batch.
            free = [at for at, size in enumerate(declared) if not isinstance(size, int)]
            shape = [1 if at in free[:1] and at < 2 else size for at, size in enumerate(measured)]
            feeds[info.name] = Feed(info.name, info.dtype, tuple(shape), 1)
    return feeds


def _takes_ids(decoder: Decoder, feeds: dict[str, Feed]) -> bool:
    """With a mask and positions of the plain kinds."""
    names = filter(None, [decoder.tokens, decoder.mask, *decoder.positions])
    shapes = [feeds[name].shape if name in feeds else () for name in names]
    is_whole = all(cache.input in feeds for cache in decoder.caches)
    return is_whole and all(shape and shape[:-1] in ((), (1,)) for shape in shapes)


def _row(cache: Cache, feed: Feed) -> CacheRow:
    shape = tuple(0 if at == cache.axis else size for at, size in enumerate(feed.shape))
    output = cache.output or successor(cache.input)
    return CacheRow(output, cache.input, shape, feed.dtype, cache.kind, cache.axis or 0)


def _by_layer(rows: list[CacheRow]) -> tuple[list[CacheRow], int]:
    """Sixty rows that differ in a number are written as two."""

    def numbered(row: CacheRow, pattern: str, number: str) -> CacheRow:
        output, name = (re.sub(pattern, number, one, count=1) for one in row[:2])
        return row._replace(output=output, input=name)

    kinds = list(dict.fromkeys(numbered(row, r"\d+", LAYER) for row in rows))
    layers = len(rows) // len(kinds)
    spelt = [numbered(kind, LAYER, str(layer)) for layer in range(layers) for kind in kinds]
    return (kinds, layers) if layers > 1 and sorted(spelt) == sorted(rows) else (rows, 0)
