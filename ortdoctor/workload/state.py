"""Pairs the outputs that carry recurrent state with the inputs that take it back."""

import difflib

from ortdoctor.schema.model import TensorInfo
from ortdoctor.workload.workload import Workload


def recurrent_state(workload: Workload) -> dict[str, str]:
    """For each such output, the input that it feeds on the next call."""
    facts = workload.model.facts
    pairs: dict[str, str] = {}
    for taken in facts.inputs:
        if workload.usages[taken.name].kind != "state":
            continue
        fitting = [o.name for o in facts.outputs if o.name not in pairs and _fits(taken, o)]
        successor = taken.name.replace("past_key_values", "present").replace("past", "present")
        if successor in fitting:
            pairs[successor] = taken.name
        elif "past" not in taken.name:
            for close in difflib.get_close_matches(successor, fitting, n=1, cutoff=0.4):
                pairs[close] = taken.name
    return pairs


def _fits(taken: TensorInfo, given: TensorInfo) -> bool:
    if taken.dtype != given.dtype or len(taken.shape or ()) != len(given.shape or ()):
        return False
    sizes = zip(taken.shape or (), given.shape or (), strict=True)
    return all(a == b for a, b in sizes if isinstance(a, int) and isinstance(b, int))
