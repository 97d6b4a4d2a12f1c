"""Larger and smaller batches of the first scenario's inputs."""

from collections.abc import Sequence

import numpy as np

from ortdoctor.ort.session import Feeds
from ortdoctor.schema.measurement import Run
from ortdoctor.schema.model import FreeDimension, ModelFacts


def batch_dimensions(facts: ModelFacts) -> list[FreeDimension]:
    """Empty if an input that would have to grow is a sequence or a map."""
    plain = {info.name for info in facts.inputs if "(" not in info.dtype}
    found = [dimension for dimension in facts.free_dimensions if dimension.role == "batch"]
    return found if all(axis.input in plain for one in found for axis in one.axes) else []


def batch_of(facts: ModelFacts, run: Run) -> int:
    """A fixed first axis counts items only if all inputs and the first output share it."""
    for dimension in batch_dimensions(facts):
        return max(1, run.shapes[dimension.axes[0].input][dimension.axes[0].index])
    if not all(_may_start_with_batch(info.shape or []) for info in facts.inputs):
        return 1
    shapes = [shape for shape in run.shapes.values() if len(shape) > 1]
    firsts = {shape[0] if shape else 0 for shape in (*shapes, *[*run.output_shapes.values()][:1])}
    return max(1, firsts.pop()) if shapes and len(firsts) == 1 else 1


def _may_start_with_batch(shape: Sequence[object]) -> bool:
    """Not with a free length, an image's three colours, or the steps of one sequence."""
    if len(shape) == 3 and (shape[0] == 3 or shape[1] == 1):
        return False
    return len(shape) < 2 or isinstance(shape[0], int)


def with_batch(facts: ModelFacts, feeds: Feeds, batch: int) -> Feeds:
    """The items repeat, so that real inputs stay real."""
    result = dict(feeds)
    for axis in (axis for dimension in batch_dimensions(facts) for axis in dimension.axes):
        result[axis.input] = np.take(result[axis.input], range(batch), axis.index, mode="wrap")
    return result
