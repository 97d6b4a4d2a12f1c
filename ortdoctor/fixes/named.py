"""Applies the fixes that were asked for by name, and those without which the model cannot load."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

import onnx_ir as ir

from ortdoctor.fixes.editable import deepen_shapes, drop_unused_imports, to_editable, to_source
from ortdoctor.fixes.float32 import to_float32
from ortdoctor.fixes.folding import fold_constants
from ortdoctor.fixes.freeze import FrozenShapes, freeze
from ortdoctor.fixes.onnx_tools import simplify
from ortdoctor.fixes.opset.convert import ML_DOMAIN, convert_opset, lower_ml_opset
from ortdoctor.fixes.refusal import Refusal
from ortdoctor.fixes.request import Request
from ortdoctor.fixes.runner import Runner
from ortdoctor.fixes.transform import Target, Transform
from ortdoctor.fixes.versions import ir_version_for, opset_of, with_ir_version
from ortdoctor.runtime.client import WorkerError
from ortdoctor.runtime.session import InMemory
from ortdoctor.schema.fix import FixStep
from ortdoctor.schema.measurement import Failure
from ortdoctor.schema.releases import Limits

Result = TypeVar("Result")

_MISSING_KERNEL = re.compile(r"Could not find an implementation for \w+\((\d+)\)")
_INFERENCE_LIMIT_S = 30
_FIRST_PATCHY_OPSET = 18
"""From here on, a release can accept an opset before it has all of its kernels."""


@dataclass
class NamedFixes:
    """Each method changes `source` and adds a step. One that cannot be made raises Refusal."""

    runner: Runner
    request: Request
    source: InMemory
    steps: list[FixStep]
    warnings: list[str]

    @property
    def limits(self) -> Limits:
        return self.runner.worker.limits

    def apply(self, shapes: FrozenShapes) -> None:
        request = self.request
        if request.freeze:
            with self._step("freeze", "Fix the input shapes"):
                self.source = freeze(self.source, shapes, self.runner.worker.scratch)
        if request.float32:
            with self._step("float32", "Compute in float32") as step:
                step.change_count = self._edit(to_float32)
                step.reason = "" if step.change_count else "It already does."
        self._fit_versions(request.opset)
        if request.simplify:
            with self._step("simplify", "Run onnxsim"):
                self.source = simplify(
                    self.source, self.runner.worker.scratch, self.runner.timeout_s
                )

    def make_loadable(self, transforms: Sequence[Transform], target: Target) -> None:
        """Avoid the kernels that ORT lacks, by a lower opset or by one of the rewrites."""
        failure = self._load_failure()
        while failure and self.request.opset is None and (opset := self._opset_below(failure)):
            self._forget("lower-opset")
            self._convert(opset)
            failure = self._load_failure()
        if failure and _MISSING_KERNEL.search(failure.message):
            for transform in transforms:
                if self._loads_after(transform, target):
                    return
        if failure:
            subject = "The result" if self.steps else "The model"
            raise Refusal(f"{subject} does not load. {self._advice()}", failure.message)

    def _advice(self) -> str:
        if opset_of(self.source.proto) > (highest := self.limits.opsets["ai.onnx"]):
            return f"ORT {self.limits.ort_version} loads opsets up to {highest}."
        return "Run `ortdoctor check` on the original to see why."

    def _load_failure(self) -> Failure | None:
        try:
            self.runner.open(self.source).close()
        except WorkerError as error:
            return error.failure
        return None

    def _opset_below(self, failure: Failure) -> int | None:
        found = _MISSING_KERNEL.search(failure.message)
        version = min(int(found[1]) if found else 0, opset_of(self.source.proto))
        return version - 1 if version >= _FIRST_PATCHY_OPSET else None

    def _loads_after(self, transform: Transform, target: Target) -> bool:
        before = self.source
        if (count := self._edit(transform.apply, target)) and self._load_failure() is None:
            reason = "The model does not load without it."
            self.steps.append(FixStep(transform.id, transform.title, "kept", reason, count))
            return True
        self.source = before
        return False

    def _fit_versions(self, asked: int | None) -> None:
        highest = self.limits.opsets["ai.onnx"]
        if asked is not None or opset_of(self.source.proto) > highest:
            self._convert(asked or highest)
        if opset_of(self.source.proto, ML_DOMAIN) > (ml_opset := self.limits.opsets[ML_DOMAIN]):
            with self._step("lower-opset", f"Lower {ML_DOMAIN} to opset {ml_opset}"):
                self._edit(lower_ml_opset, ml_opset)
        if self.source.proto.ir_version > (version := self.limits.ir_version):
            with self._step("lower-ir-version", f"Lower the IR version to {version}"):
                self._set_ir_version(version)

    def _convert(self, opset: int) -> None:
        old = opset_of(self.source.proto)
        verb = "raise" if opset > old else "lower"
        with self._step(f"{verb}-opset", f"Convert from opset {old} to {opset}"):
            try:
                caveats = self._edit(convert_opset, opset)
            except Refusal:  # It may only need a rank, or an operand that can be worked out.
                caveats = self._edit(_convert_resolved, opset)
            self.warnings += [caveat for caveat in caveats if caveat not in self.warnings]
            drop_unused_imports(self.source.proto)
        # An opset is lowered for an old runtime, which would refuse a new IR version as well.
        before, fitting = self.source.proto.ir_version, ir_version_for(self.source.proto)
        version = min(fitting, self.limits.ir_version)
        if opset > old:
            self._set_ir_version(max(before, version))
        elif version < before:
            self._forget("lower-ir-version")
            with self._step("lower-ir-version", f"Lower the IR version to {version}"):
                self._set_ir_version(version)

    def _forget(self, fix: str) -> None:
        self.steps[:] = [step for step in self.steps if step.fix != fix]

    def _set_ir_version(self, version: int) -> None:
        self.source = InMemory(with_ir_version(self.source.proto, version), self.source.data_folder)

    def _edit(self, change: Callable[..., Result], *arguments: object) -> Result:
        model = to_editable(self.source)
        result = change(model, *arguments)
        self.source = to_source(model, self.source, self.runner.worker.scratch)
        return result

    @contextmanager
    def _step(self, fix: str, title: str) -> Iterator[FixStep]:
        self.runner.progress.step(title)
        step = FixStep(fix, title, "refused", change_count=1)
        self.steps.append(step)
        try:
            yield step
        except WorkerError as error:
            raise Refusal.from_failure(error.failure) from error
        step.status = "kept"


def _convert_resolved(model: ir.Model, opset: int) -> list[str]:
    deepen_shapes(model, _INFERENCE_LIMIT_S)
    fold_constants(model)
    return convert_opset(model, opset)
