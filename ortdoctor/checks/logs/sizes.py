"""Nodes that failed on a size or an index. The numbers in the message often show why."""

from ortdoctor.checks.evidence import Evidence
from ortdoctor.checks.logs.worded import node_phrase
from ortdoctor.checks.messages import explains
from ortdoctor.checks.registry import Observation
from ortdoctor.schema.finding import Remedy
from ortdoctor.schema.log import LogMessage
from ortdoctor.schema.model import Role
from ortdoctor.words import shape_text

# The lengths of the position tables of well-known models.
_TABLE_LENGTHS = (77, 448, 512, 514, 1024, 1026, 1500, 2048, 4096, 5000, 8192, 8194)
_FEWEST_WORDS = 10_000
_FIND_SIZES = "`ortdoctor MODEL` finds which sizes run."


@explains("reshape", "failing-node", live=False)
def empty_reshape(message: LogMessage, _: Evidence) -> Observation | None:
    if 0 not in (shape := message.sizes("shape")):
        return None
    return _failed(
        message,
        f"{_node(message)} got an empty tensor, of shape {shape_text(shape)}, as when nothing is "
        "detected, or an input or a cache is empty.",
        "Skip such inputs, or handle an empty result in the source model and export again.",
    )


@explains("index-range", "failing-node", live=False)
def index_range(message: LogMessage, _: Evidence) -> Observation:
    index, rows = int(message.values["index"]), int(message.values["last"]) + 1
    fact = f"{_node(message)} got the index {index}, and its table has {rows} entries."
    if rows == 0:
        cause = "The tensor that it reads is empty, as when nothing is detected."
        return _failed(message, f"{fact} {cause}", "Skip such inputs, or handle an empty result.")
    if abs(index) > 2**31:
        cause = "Such a value is not a real index: the buffer was freed, or holds another type."
        cure = "Feed int64 values, in a buffer that lives until the run ends."
        return _failed(message, f"{fact} {cause}", cure)
    if index == rows and rows in _TABLE_LENGTHS:
        return _too_long(message, fact, rows, rows + 1)
    if rows >= _FEWEST_WORDS:
        cause = "Most likely the ids come from another tokenizer, or from one with added tokens."
        return _failed(message, f"{fact} {cause}", "Use the tokenizer that came with this model.")
    cause = (
        "Either a value that was fed is out of range, or the input's size is not the traced one."
    )
    cure = (
        f"Keep such values from 0 to {rows - 1}, use the model's own tokenizer, and swap no inputs."
    )
    return _failed(message, f"{fact} {cause}", f"{cure} {_FIND_SIZES}")


def sizes_differ(message: LogMessage, _: Evidence) -> Observation:
    small, large = _differing_sizes(message) or (0, 0)
    sizes = f"sizes {small} and {large} on one axis" if large else "shapes"
    fact = f"{_node(message)} got {sizes}, which do not fit each other."
    if large and not small:
        cause = "One of them is empty, as when nothing is detected."
        return _failed(message, f"{fact} {cause}", "Skip such inputs, or handle an empty result.")
    if small in _TABLE_LENGTHS:
        return _too_long(message, fact, small, large)
    if message.kind == "concat" and 0 < large - small <= 2:
        cause = "Most likely a size was rounded down as it was halved, and doubled again."
        cure = "Pad the input so that its sizes are multiples of the model's stride, such as 32."
        return _failed(message, f"{fact} {cause}", f"{cure} {_FIND_SIZES}")
    cause = (
        "Either two inputs disagree in size, or the model holds a fixed size: the one that it was "
        "traced with, or its longest length."
    )
    cure = "Give inputs that belong together the same length, and keep to the model's own size."
    return _failed(message, f"{fact} {cause}", f"{cure} {_FIND_SIZES}")


explains("broadcast", "failing-node", live=False)(sizes_differ)
explains("concat", "failing-node", live=False)(sizes_differ)


def _differing_sizes(message: LogMessage) -> list[int]:
    if "one" in message.values:
        return sorted(int(message.values[key]) for key in ("one", "other"))
    pairs = zip(message.sizes("shape")[::-1], message.sizes("target")[::-1], strict=False)
    return next((sorted(pair) for pair in pairs if pair[0] != pair[1] and 1 not in pair), [])


def _too_long(message: LogMessage, fact: str, limit: int, length: int) -> Observation:
    return _failed(
        message,
        f"{fact} Most likely the input is longer than the model's {limit} positions.",
        f"Truncate the input to at most {limit} tokens, special ones included, or split it.",
        ("length", length),
    )


def _failed(
    message: LogMessage, cause: str, cure: str, size: tuple[Role, int] | None = None
) -> Observation:
    return Observation(
        cause,
        severity="error",
        nodes=message.names,
        remedy=Remedy(cure),
        failed_size=size,
        cost=2,
    )


def _node(message: LogMessage) -> str:
    return node_phrase(message, starts=True)
