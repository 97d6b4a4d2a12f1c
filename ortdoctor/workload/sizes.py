"""Chooses a realistic size for each free dimension."""

import re
from collections.abc import Mapping, Set

from ortdoctor.model.convs import CONV_OPS
from ortdoctor.model.dimensions import has_growing_cache
from ortdoctor.model.graph import Graph, Model
from ortdoctor.schema.base import Shapes
from ortdoctor.schema.model import FreeDimension, TensorInfo
from ortdoctor.workload.cache_sizes import encoder_lengths, settled_size
from ortdoctor.workload.usage import Usage, required_size

SAMPLE_RATE = 16_000

_CLASSIFIER_SIDE = 224
_DETECTOR_SIDE = 640
_FEATURE_MAP_SIDE = 64
_CLIP_FRAMES = 16
_TEXT_LINE_HEIGHT, _TEXT_LINE_WIDTH = 48, 320
_MAX_TEXT_LINE_HEIGHT = 64
_TOKENS = 128
_HEAD_SIZE = 64
_SPOKEN_TOKENS = 32
_STREAMED_SAMPLES = 512
_UPSAMPLING = {"ConvTranspose", "Resize", "Upsample", "DepthToSpace"}


def choose_sizes(
    model: Model, usages: Mapping[str, Usage], given: Mapping[str, int]
) -> dict[str, int]:
    """A size for each free dimension's label. `given` holds those that are settled."""
    dimensions = model.facts.free_dimensions
    batch = next((given[d.label] for d in dimensions if d.role == "batch" and d.label in given), 1)
    sizes = {
        d.label: batch if d.role == "batch" else _default_size(model, usages, d) for d in dimensions
    }
    alike = encoder_lengths(model.facts)
    for size in [given[label] for label in alike if label in given][:1]:
        sizes |= dict.fromkeys(alike, size)
    sizes |= given
    sizes |= _cache_under_mask(model, usages, sizes, given)
    for label in sizes.keys() - given.keys():
        if (total := _stated_sum(label, sizes)) is not None:
            sizes[label] = total
    if (total := _total_tokens(model, usages, sizes)) is not None:
        for dimension in dimensions:
            masks = all(_is_decoder_mask(axis.input, usages) for axis in dimension.axes)
            if masks and dimension.role == "length" and dimension.label not in given:
                sizes[dimension.label] = total
    return sizes


def _cache_under_mask(
    model: Model, usages: Mapping[str, Usage], sizes: Mapping[str, int], given: Mapping[str, int]
) -> dict[str, int]:
    """A given mask covers the cached tokens and the new ones, so it settles the cache's length."""
    dimensions, total = model.facts.free_dimensions, _total_tokens(model, usages, sizes)
    masks = [
        given[d.label]
        for d in dimensions
        if d.label in given and all(a.index and _is_decoder_mask(a.input, usages) for a in d.axes)
    ]
    if total is None or len(masks) != 1:
        return {}
    past = max(0, masks[0] - (total - past_tokens(model, sizes)))
    return {d.label: past for d in dimensions if d.role == "past" and d.label not in given}


def shapes_at(model: Model, usages: Mapping[str, Usage], sizes: Mapping[str, int]) -> Shapes:
    by_axis = {
        (axis.input, axis.index): sizes[dimension.label]
        for dimension in model.facts.free_dimensions
        for axis in dimension.axes
    }
    shapes = {
        info.name: [
            size if isinstance(size, int) else by_axis.get((info.name, index), 1)
            for index, size in enumerate(_declared_shape(model.graph, info))
        ]
        for info in model.facts.inputs
    }
    # Some decoders give their mask the same dimension name as the new tokens, though it is longer.
    if (total := _total_tokens(model, usages, sizes)) is not None:
        for name, shape in shapes.items():
            if _is_decoder_mask(name, usages) and (name, len(shape) - 1) in by_axis:
                shape[-1] = max(shape[-1], total)
    return shapes


def _default_size(model: Model, usages: Mapping[str, Usage], dimension: FreeDimension) -> int:
    if size := settled_size(model, dimension):
        return size
    for axis in dimension.axes:
        if size := required_size(model.graph, axis.input, axis.index):
            return size
    kinds = {usages[axis.input].kind for axis in dimension.axes}
    match dimension.role:
        case "height" | "width":
            covers_image = "mask" in kinds and any(u.kind == "image" for u in usages.values())
            return _image_side(model, dimension, "image" in kinds or covers_image)
        case "depth":  # What upsamples segments a volume; the rest classify a clip of video.
            return _FEATURE_MAP_SIDE if _upsamples(model) else _CLIP_FRAMES
        case "channels":
            return _HEAD_SIZE if model.facts.decoder and kinds == {"state"} else 3
        case "past":
            return _TOKENS - 1
        case "length" if "audio" in kinds:
            streams = any(usage.kind == "state" for usage in usages.values())
            return _STREAMED_SAMPLES if streams else SAMPLE_RATE
        case "length" if has_growing_cache(model.facts) and counts_new_tokens(
            model, dimension, kinds
        ):
            return 1  # One step of decoding.
        case "length" if "ids" in kinds and "ConvTranspose" in model.facts.op_counts:
            return _SPOKEN_TOKENS  # Each token becomes thousands of samples.
        case "length":
            return _TOKENS
    return 8


def counts_new_tokens(model: Model, dimension: FreeDimension, kinds: Set[str]) -> bool:
    """`kinds` are those of the inputs that have the dimension."""
    if dimension.role != "length":
        return False
    if decoder := model.facts.decoder:
        return any(axis.input in (decoder.tokens, *decoder.positions) for axis in dimension.axes)
    return not kinds.isdisjoint({"ids", "positions"})


def _image_side(model: Model, dimension: FreeDimension, is_picture: bool) -> int:
    axis = dimension.axes[0]
    shape = model.graph.value(axis.input).shape or ()
    other_index = axis.index + (1 if dimension.role == "height" else -1)
    other = shape[other_index] if other_index in range(len(shape)) else None
    if isinstance(other, int):
        is_line = dimension.role == "width" and other <= _MAX_TEXT_LINE_HEIGHT and is_picture
        return _TEXT_LINE_WIDTH if is_line else other
    has_channels = isinstance(shape[1], int) or required_size(model.graph, axis.input, 1)
    if has_channels and not is_picture:
        return _FEATURE_MAP_SIDE
    if _shrinks_height_more(model.graph):
        return _TEXT_LINE_HEIGHT if dimension.role == "height" else _TEXT_LINE_WIDTH
    # What scales down and up again is a detector or segmenter; the rest classify or enhance.
    detects = _upsamples(model) and len(_strides(model.graph)) >= 3
    return _DETECTOR_SIDE if detects else _CLASSIFIER_SIDE


def _upsamples(model: Model) -> bool:
    return not _UPSAMPLING.isdisjoint(model.facts.op_counts)


def _strides(graph: Graph) -> list[list[int]]:
    found = (
        node.attributes.get("strides")
        for _, node in graph.walk()
        if node.op_type in CONV_OPS or node.op_type.endswith("Pool")
    )
    return [pair for pair in found if isinstance(pair, list) and len(pair) == 2 and max(pair) > 1]


def _shrinks_height_more(graph: Graph) -> bool:
    """Networks that read a line of text stride down it faster than along it."""
    return sum((down > along) - (down < along) for down, along in _strides(graph)) > 0


def _declared_shape(graph: Graph, info: TensorInfo) -> list[int | str | None]:
    if info.shape is not None:
        return info.shape
    for node in graph.consumers.get(info.name, ()):
        weight = graph.value(node.input(1)).fixed_shape or ()
        if node.op_type == "Conv" and len(weight) > 2:
            channels = required_size(graph, info.name, 1)
            return [1, channels, *[_CLASSIFIER_SIDE] * (len(weight) - 2)]
        if node.op_type in ("MatMul", "Gemm") and len(weight) == 2:
            return [1, weight[1 if node.attributes.get("transB") else 0]]
    return [1, _TOKENS]


def _stated_sum(label: str, sizes: Mapping[str, int]) -> int | None:
    """The size of a dimension with a name like "past_sequence_length + 1"."""
    terms = re.split(r"\s*\+\s*", label)
    if len(terms) > 1 and all(term in sizes or term.isdecimal() for term in terms):
        return sum(sizes[term] if term in sizes else int(term) for term in terms)
    return None


def past_tokens(model: Model, sizes: Mapping[str, int]) -> int:
    return next((sizes[d.label] for d in model.facts.free_dimensions if d.role == "past"), 0)


def _total_tokens(
    model: Model, usages: Mapping[str, Usage], sizes: Mapping[str, int]
) -> int | None:
    """For a decoder with a key-value cache: the cached tokens and the new ones."""
    if not has_growing_cache(model.facts):
        return None
    decoder = model.facts.decoder
    for info in model.facts.inputs:
        shape = model.graph.value(info.name).shape or ()
        is_tokens = usages[info.name].kind == "ids" or "embeds" in info.name
        if (info.name == decoder.tokens if decoder else is_tokens) and len(shape) >= 2:
            new = shape[1] if isinstance(shape[1], int) else sizes.get(shape[1] or "", 1)
            return past_tokens(model, sizes) + new
    return None


def _is_decoder_mask(name: str, usages: Mapping[str, Usage]) -> bool:
    return usages[name].kind == "mask" and "encoder" not in name
