"""Follows a fault from an output back to the node where it begins."""

from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any

import numpy as np

from ortdoctor.comparing.metrics import MASKED, is_float_array
from ortdoctor.comparing.parts import Parts
from ortdoctor.comparing.stepping import Step, along_taken_branches, steps
from ortdoctor.comparing.variant import Variant
from ortdoctor.model.graph import Node
from ortdoctor.model.operator_kinds import SHAPE_READERS
from ortdoctor.ort.session import Feeds
from ortdoctor.progress import Budget
from ortdoctor.schema.measurement import UNBOUNDED
from ortdoctor.schema.outputs import NodeRef

_HUGE = 1e30
_OF_SIZES = ("Cast", "Sqrt", "Div", "Mul", "Reciprocal")


def origin(
    parts: Parts, outputs: Iterable[str], faulty: Collection[str], sound: Collection[str]
) -> Node | None:
    """The first node with a faulty result that reaches an output without passing a sound one.

    So a fault that heals on the way, as a masked value does, is not blamed.
    """
    reaching = parts.behind([name for name in outputs if name not in sound], sound.__contains__)
    return next((node for node in reaching if any(n in faulty for n in node.outputs)), None)


def in_step(
    variant: Variant, first: Feeds, second: Feeds, budget: Budget
) -> tuple[Parts, Iterator[tuple[Step, Step]]]:
    """One model on two sets of inputs, node by node."""
    parts = along_taken_branches(variant, first)
    if parts.proto != along_taken_branches(variant, second).proto:
        parts = Parts(variant)
    return parts, zip(steps(parts, first, budget), steps(parts, second, budget), strict=True)


def first_to_differ(
    variant: Variant,
    cases: tuple[Feeds, Feeds],
    output: str,
    agree: Callable[[Any, Any], bool],
    budget: Budget,
) -> Node | None:
    """Judged by float tensors alone, since sizes differ between the cases with good reason."""
    faulty, sound = set[str](), set[str]()
    parts, pairs = in_step(variant, *cases, budget)
    for one, other in pairs:
        for name in one.results:
            old, new = one.values[name], other.values[name]
            if is_float_array(old) and (old.size > 1 or one.node.op_type not in _OF_SIZES):
                (sound if agree(old, new) else faulty).add(name)
            elif one.node.op_type in SHAPE_READERS:
                sound.add(name)
    return origin(parts, [output], faulty, sound)


def node_ref(node: Node) -> NodeRef:
    return NodeRef(node.name, node.op_type)


def relative_error(old: np.ndarray, new: np.ndarray) -> float:
    """Of an inner tensor, in whatever shape."""
    if old.size != new.size:
        return UNBOUNDED
    if old.dtype.kind in "OUS" or new.dtype.kind in "OUS":
        return float(np.any(old.ravel() != new.ravel()))
    old, new = tamed(old), tamed(new)
    apart = float(np.linalg.norm(old - new))
    error = apart and apart / (length(old) or float(np.linalg.norm(new)))
    return error if error < _HUGE**0.5 else UNBOUNDED  # A tamed infinity gives about _HUGE.


def tamed(array: np.ndarray) -> np.ndarray:
    """Flat and finite, with one value for all the fillers that masks use."""
    flat = array.astype(np.float64).ravel()
    if flat.size and not -MASKED < flat.min() <= flat.max() < _HUGE:
        flat = np.clip(np.nan_to_num(flat, nan=MASKED, copy=False), -MASKED, _HUGE)
    return flat


def length(flat: np.ndarray) -> float:
    """Of a tamed tensor, without its fillers."""
    return float(np.linalg.norm(flat if flat.min(initial=0) > -MASKED else flat[flat > -MASKED]))
