"""Checks a freed batch dimension, at a size that the original cannot run."""

import numpy as np

from ortdoctor.fixes.proof.gaps import ROUNDING, gaps
from ortdoctor.fixes.runner import Runner
from ortdoctor.runtime.inputs.workload import Workload
from ortdoctor.runtime.session import InMemory


def batches_soundly(runner: Runner, workload: Workload, candidate: InMemory) -> bool:
    """Whether two batches run as one give what they give apart."""
    case = workload.resized(workload.cases[0], {})
    first, second = (workload.feeds(case, seed) for seed in (1, 2))
    batches = (d for d in workload.model.facts.free_dimensions if d.role == "batch")
    axes = {axis.input: axis.index for dimension in batches for axis in dimension.axes}
    second = {name: (second if name in axes else first)[name] for name in first}
    both = {
        name: np.concatenate([array, second[name]], axes[name]) if name in axes else array
        for name, array in first.items()
    }
    one, two, actual = runner.outputs(candidate, [first, second, both])
    expected = dict(one)
    for name, array in actual.items():
        sizes = zip(np.shape(array), np.shape(one[name]), strict=False)
        if grown := [axis for axis, (new, old) in enumerate(sizes) if new != old]:
            expected[name] = np.concatenate([one[name], two[name]], grown[0])
    return max(gaps([expected], [actual]).values()) <= ROUNDING
