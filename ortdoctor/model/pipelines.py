"""Finds the files of a folder that work together: an encoder, and the decoders that follow it."""

import re
from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from ortdoctor.model.decoders import successor
from ortdoctor.model.dimensions import is_of_encoder
from ortdoctor.schema.model import ModelFacts

_ROLE_WORDS = {"encoder", "decoder", "model", "merged", "with", "past", "init"}


class Route(NamedTuple):
    encoder: Path | None
    prompt: Path
    steps: Path
    """The same file as `prompt`, unless the decoder was exported in two."""

    @property
    def files(self) -> list[Path]:
        return list(dict.fromkeys(filter(None, self)))


def find_routes(models: Mapping[Path, ModelFacts]) -> Iterator[Route]:
    """Each way through the files that takes at least two of them."""
    for path, facts in models.items():
        if not (facts.decoder and facts.decoder.takes_steps and facts.decoder.logits):
            continue
        makers = [other for other in models if _makes_cache_of(models[other], facts)]
        is_whole = facts.decoder.switch or not ("past" in _words(path) or _takes_one_token(facts))
        prompt = path if is_whole and not facts.decoder.needs_first_call else _nearest(path, makers)
        if prompt is None:
            continue
        encoders = [
            other
            for other in models
            if "enc" in other.stem.lower() and encoder_feeds(models[other], models[prompt])
        ]
        encoder = _nearest(path, encoders)
        if encoder or prompt != path:
            yield Route(encoder, prompt, path)


def encoder_feeds(encoder: ModelFacts, facts: ModelFacts) -> dict[str, str]:
    """For each of the encoder's tensors that the decoder takes, that input. Empty if none fits."""
    if encoder.decoder or not (decoder := facts.decoder):
        return {}
    taken, given = {i.name: i for i in facts.inputs}, [info.name for info in encoder.outputs]
    caches = (cache.input for cache in decoder.caches if cache.kind == "encoder")
    feeds = {successor(name): name for name in caches if successor(name) in given}
    if states := taken.get(decoder.encoder_states):
        fitting = (info for info in encoder.outputs if info.fits(states))
        feeds |= {info.name: states.name for info in islice(fitting, 1)}
    own = [info.name for info in (*encoder.outputs, *encoder.inputs) if "mask" in info.name]
    masks = [name for name in taken if "mask" in name and is_of_encoder(name)]
    return feeds and feeds | dict(zip(own, masks, strict=False))


def _makes_cache_of(maker: ModelFacts, facts: ModelFacts) -> bool:
    if not (maker.decoder and facts.decoder) or maker.decoder.takes_steps:
        return False
    made = {info.name: info.dtype for info in maker.outputs}
    taken = {info.name: info.dtype for info in facts.inputs}
    return len(maker.decoder.caches) == len(facts.decoder.caches) and all(
        made.get(cache.output or successor(cache.input)) == taken[cache.input]
        for cache in facts.decoder.caches
    )


def _takes_one_token(facts: ModelFacts) -> bool:
    tokens = facts.decoder.tokens if facts.decoder else ""
    return any((info.shape or [])[1:2] == [1] for info in facts.inputs if info.name == tokens)


def _words(path: Path) -> set[str]:
    return set(re.findall("[a-z0-9]+", path.stem.lower()))


def _nearest(path: Path, others: list[Path]) -> Path | None:
    """Folders often hold each part in several precisions, which the rest of the name tells."""
    rest = _words(path) - _ROLE_WORDS
    return min(others, key=lambda other: len((_words(other) - _ROLE_WORDS) ^ rest), default=None)
