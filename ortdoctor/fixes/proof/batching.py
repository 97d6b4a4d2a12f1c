"""Checks a freed batch dimension, at a size that the original cannot run."""

import numpy as np

from ortdoctor.compare.metrics import FLOAT32, largest_difference
from ortdoctor.compare.variant import Variant
from ortdoctor.workload.workload import Workload


def objection_to_batching(result: Variant, workload: Workload) -> str:
    """Empty if two batches run as one give what they give apart."""
    case = workload.resized(workload.cases[0], {})
    first, second = (workload.feeds(case, seed) for seed in (1, 2))
    batches = (d for d in workload.model.facts.free_dimensions if d.role == "batch")
    axes = {axis.input: axis.index for dimension in batches for axis in dimension.axes}
    second = {name: (second if name in axes else first)[name] for name in first}
    both = {
        name: np.concatenate([array, second[name]], axes[name]) if name in axes else array
        for name, array in first.items()
    }
    one, two, actual = result.outputs([first, second, both])
    expected = dict(one)
    for name, array in actual.items():
        sizes = zip(np.shape(array), np.shape(one[name]), strict=False)
        if grown := [axis for axis, (new, old) in enumerate(sizes) if new != old]:
            expected[name] = np.concatenate([one[name], two[name]], grown[0])
    if largest_difference([expected], [actual]) <= FLOAT32.allowed:
        return ""
    return "A larger batch does not give what its parts give."
