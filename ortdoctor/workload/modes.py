"""A second way to call a model, which the timed inputs never take and a proof must."""

from dataclasses import replace

import numpy as np

from ortdoctor.model.dimensions import has_growing_cache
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
