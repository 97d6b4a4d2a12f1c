"""How a model is called beyond one run: with its state fed back, or in a second mode."""

import difflib
from dataclasses import replace

import numpy as np

from ortdoctor.model.decoders import successor
from ortdoctor.model.dimensions import has_growing_cache
from ortdoctor.schema.model import FreeDimension
from ortdoctor.workload.cache_sizes import encoder_lengths
from ortdoctor.workload.sizes import SAMPLE_RATE, counts_new_tokens
from ortdoctor.workload.workload import Case, Workload

RACED_PROMPT_TOKENS = 64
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
        if dimension.role == "length" and "audio" in _kinds(workload, dimension):
            changed[dimension.label] = max(1, sizes[dimension.label] // 2)
    case = workload.resized(first, changed)
    if decodes:
        case = with_tokens(workload, case, cached=0, new=_PROMPT_TOKENS)
    shapes = workload.shapes(case)
    arrays = {
        info.name: np.full(shapes[info.name], values[usages[info.name].kind], info.dtype)
        for info in switches
    }
    return replace(case, arrays=arrays)


def with_tokens(workload: Workload, case: Case, *, cached: int, new: int) -> Case:
    """The case with a cache of this length and so many new tokens. The mask follows them."""
    model, sizes = workload.model, {**case.tuned, **case.pinned}
    fixed = encoder_lengths(model.facts)
    for dimension in model.facts.free_dimensions:
        kinds = _kinds(workload, dimension)
        if dimension.role == "past":
            sizes[dimension.label] = cached
        elif counts_new_tokens(model, dimension, kinds):
            sizes[dimension.label] = new
        elif dimension.role == "length" and kinds <= {"mask"} and dimension.label not in fixed:
            sizes.pop(dimension.label, None)
    return Case(tuned=sizes, id_limit=case.id_limit)


def prompt_beside_step(workload: Workload) -> Case | None:
    """For a decoder whose scenarios are all steps: a prompt to race as well. It may be refused."""
    decoder, first = workload.model.facts.decoder, workload.cases[0]
    if not decoder or decoder.needs_first_call:
        return None
    if not all(workload.token_counts(case)[0] for case in workload.cases):
        return None
    count = min(RACED_PROMPT_TOKENS, sum(workload.token_counts(first)))
    case = with_tokens(workload, first, cached=0, new=count)
    return case if workload.token_counts(case) == (0, count) else None


def _kinds(workload: Workload, dimension: FreeDimension) -> set[str]:
    return {workload.usages[axis.input].kind for axis in dimension.axes}


def recurrent_state(workload: Workload) -> dict[str, str]:
    """For each such output, the input that it feeds on the next call."""
    facts = workload.model.facts
    if facts.decoder:
        return {c.output: c.input for c in facts.decoder.caches if c.input and c.output}
    pairs: dict[str, str] = {}
    for taken in facts.inputs:
        if workload.usages[taken.name].kind != "state":
            continue
        fitting = [o.name for o in facts.outputs if o.name not in pairs and o.fits(taken)]
        if (output := successor(taken.name)) in fitting:
            pairs[output] = taken.name
        elif "past" not in taken.name:
            for close in difflib.get_close_matches(output, fitting, n=1, cutoff=0.4):
                pairs[close] = taken.name
    return pairs
