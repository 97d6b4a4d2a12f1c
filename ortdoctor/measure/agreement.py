"""Whether a provider computes what the CPU does, allowing for its arithmetic."""

from typing import Any

import numpy as np

from ortdoctor.runtime.difference import difference
from ortdoctor.runtime.session import Feeds, Session
from ortdoctor.schema.measurement import UNBOUNDED
from ortdoctor.schema.model import ModelFacts

# GPUs multiply in TF32 or float16, which keep 10 bits.
_ROUNDING = 2**-10
_MIN_TOLERANCE = 0.05
_MARGIN = 10
_RANDOM_OPS = {"Bernoulli", "Multinomial", "Sampling"}


def is_random(facts: ModelFacts) -> bool:
    return any(op.startswith("Random") or op in _RANDOM_OPS for op in facts.op_counts)


def disagreement(cpu: Session, other: Session, feeds: Feeds) -> tuple[float, float] | None:
    """The difference and its tolerance for the worst output, or None if none can be compared.

    Integer outputs and changed shapes are passed over: a near tie in an ArgMax or a threshold
    moves those on any two devices.
    """
    expected, actual = cpu.outputs(feeds), other.outputs(feeds)
    nudged = cpu.outputs({name: _rounded_differently(value) for name, value in feeds.items()})
    pairs = [
        (
            min(UNBOUNDED, difference(value, actual[name])),
            min(UNBOUNDED, max(_MIN_TOLERANCE, _MARGIN * difference(value, nudged[name]))),
        )
        for name, value in expected.items()
        if _is_float(value) and value.shape == actual[name].shape == nudged[name].shape
    ]
    return max(pairs, key=lambda pair: pair[0] / pair[1], default=None)


def _is_float(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind == "f"


def _rounded_differently(value: Any) -> Any:
    if not _is_float(value):
        return value
    noise = np.random.default_rng(0).uniform(-_ROUNDING, _ROUNDING, value.shape)
    return np.asarray(value * (1 + noise), value.dtype)
