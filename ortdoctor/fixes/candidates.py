"""Builds the model that results from a choice of rewrites."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

from ortdoctor.fixes.editable import deepen_shapes, to_editable, to_source
from ortdoctor.fixes.runner import Runner
from ortdoctor.fixes.transform import Target, Transform
from ortdoctor.runtime.session import InMemory

_INFERENCE_SHARE = 0.2


class BrokenTransform(Exception):
    def __init__(self, transform: Transform) -> None:
        super().__init__(transform.id)
        self.transform = transform


@dataclass(frozen=True, eq=False)
class Candidate:
    source: InMemory
    changes: dict[Transform, int]
    """Only the transforms that changed something."""


class Builder:
    def __init__(self, runner: Runner, base: InMemory, target: Target) -> None:
        self.base, self.last_build_s = base, 0.0
        self._scratch, self._target = runner.worker.scratch, target
        self._model = to_editable(base)
        deepen_shapes(self._model, runner.budget.left * _INFERENCE_SHARE)
        self._built: dict[tuple[Transform, ...], Candidate] = {(): Candidate(base, {})}

    def build(self, transforms: Sequence[Transform]) -> Candidate:
        """Applies them in the order given, to a fresh copy. Raises BrokenTransform."""
        if known := self._built.get(tuple(transforms)):
            return known
        began, model, changes = time.monotonic(), self._model.clone(), {}
        for transform in transforms:
            try:
                if count := transform.apply(model, self._target):
                    changes[transform] = count
            except Exception as error:  # One rewrite's fault must not cost the user the others.
                raise BrokenTransform(transform) from error
        if tuple(changes) not in self._built:
            source = to_source(model, self.base, self._scratch)
            self._built[tuple(changes)] = Candidate(source, changes)
        self.last_build_s = time.monotonic() - began
        return self._built[tuple(changes)]
