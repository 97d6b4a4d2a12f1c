"""How a model is called beyond one run: with its state fed back, or in a second mode."""

import difflib
from dataclasses import replace

import numpy as np

from ortdoctor.model.dimensions import has_growing_cache
from ortdoctor.schema.model import TensorInfo
from ortdoctor.workload.sizes import SAMPLE_RATE
from ortdoctor.workload.workload import Case, Workload

_PROMPT_TOKENS = 12


def other_mode(workload: Workload) -> Case | None:
    """Switches off, half the sample rate, and a prompt with an empty cache. It may be refused."""
    facts, usages, first = workload.model.facts, workload.usages, workload.cases[0]
    values = {"flag": 0, "sample-rate": SAMPLE_RATE // 2}
    plain = (info for info in facts.inputs if info.dtype in np.sctypeDict)
    switches = [info for info in plain if usages[info.name].kind in values]
    decodes = has_growing_cache(facts)
    if not switches and not decodes:
        return None
    sizes, changed = workload.sizes(first), {}
    for dimension in facts.free_dimensions:
        kinds = {usages[axis.input].kind for axis in dimension.axes}
        if dimension.role == "past":
            changed[dimension.label] = 0
        elif dimension.role == "length" and decodes and kinds & {"ids", "positions"}:
            changed[dimension.label] = _PROMPT_TOKENS
        elif dimension.role == "length" and "audio" in kinds:
            changed[dimension.label] = max(1, sizes[dimension.label] // 2)
    case = workload.resized(first, changed)
    shapes = workload.shapes(case)
    arrays = {
        info.name: np.full(shapes[info.name], values[usages[info.name].kind], info.dtype)
        for info in switches
    }
    return replace(case, arrays=arrays)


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
