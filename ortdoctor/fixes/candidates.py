"""Builds the model that results from a choice of rewrites."""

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


@dataclass(frozen=True)
class Candidate:
    source: InMemory
    changes: dict[Transform, int]
    """Only the transforms that changed something."""


class Builder:
    def __init__(self, runner: Runner, base: InMemory, target: Target) -> None:
        self._scratch, self._base, self._target = runner.worker.scratch, base, target
        self._model = to_editable(base)
        deepen_shapes(self._model, runner.budget.left * _INFERENCE_SHARE)
        self._last = Candidate(base, {})

    def build(self, transforms: Sequence[Transform]) -> Candidate:
        """Applies them in the order given, to a fresh copy. Raises BrokenTransform."""
        if list(transforms) == list(self._last.changes):
            return self._last
        model, changes = self._model.clone(), {}
        for transform in transforms:
            try:
                if count := transform.apply(model, self._target):
                    changes[transform] = count
            except Exception as error:  # One rewrite's fault must not cost the user the others.
                raise BrokenTransform(transform) from error
        source = to_source(model, self._base, self._scratch) if changes else self._base
        self._last = Candidate(source, changes)
        return self._last
