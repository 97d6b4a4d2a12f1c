"""The parent's handle on ONNX Runtime, which can abort, hang or eat all memory."""

import itertools
import shutil
import tempfile
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from ortdoctor.errors import OrtDoctorError
from ortdoctor.runtime.locate import Runtime
from ortdoctor.runtime.process import WorkerError, WorkerProcess
from ortdoctor.schema.environment import RuntimeInfo
from ortdoctor.schema.releases import NEWEST_KNOWN, Limits, known_limits, release_of

__all__ = ["Worker", "WorkerError"]

DEFAULT_TIMEOUT_S = 120.0


class Worker:
    """A child process that starts at once, and again on the first call after a crash."""

    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime
        self._numbers = itertools.count()
        try:
            self.scratch = Path(tempfile.mkdtemp(prefix="ortdoctor-"))
        except OSError as error:
            raise OrtDoctorError(
                f"Cannot make a temporary folder: {error.strerror}. Free some space, or set TMPDIR."
            ) from error
        try:
            self.process = WorkerProcess(runtime, self.scratch)
        except OSError as error:
            shutil.rmtree(self.scratch, ignore_errors=True)
            raise OrtDoctorError(
                f"Cannot start {runtime.python}: {error.strerror}. Check --python."
            ) from error
        # Asked now and read later, so that ORT loads while the parent reads the model.
        self.process.send("runtime.describe", {})

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        shutil.rmtree(self.scratch, ignore_errors=True)

    @cached_property
    def _description(self) -> dict[str, Any] | WorkerError:
        try:
            return dict(self.process.receive("importing onnxruntime", DEFAULT_TIMEOUT_S))
        except WorkerError as error:
            return error

    @property
    def info(self) -> RuntimeInfo:
        """Raises WorkerError if this Python cannot import onnxruntime."""
        if isinstance(self._description, WorkerError):
            raise self._description
        return RuntimeInfo(origin=self.runtime.origin, **self._description)

    @cached_property
    def limits(self) -> Limits:
        if release_of(self.info.ort_version) <= NEWEST_KNOWN:
            return known_limits(self.info.ort_version)

        from ortdoctor.runtime.limits import probe_limits

        return probe_limits(self.info.ort_version, self._refusal)

    def _refusal(self, model: bytes) -> str:
        config = {"provider": "CPUExecutionProvider"}
        try:
            self.call("creation.check_loads", stage="reading limits", model=model, config=config)
        except WorkerError as error:
            return error.failure.message
        return ""

    def call(
        self, function: str, *, stage: str, timeout_s: float = DEFAULT_TIMEOUT_S, **arguments: Any
    ) -> Any:
        """Run "module.function" of the worker package. Only built-in types may cross."""
        _ = self._description  # Its reply comes first in the pipe.
        if not self.process.alive:
            self.restart()
        self.process.send(function, arguments)
        return self.process.receive(stage, timeout_s)

    def restart(self) -> None:
        """Begin again with a cold process. Open sessions are lost."""
        _ = self._description
        self.process.kill()
        self.process = WorkerProcess(self.runtime, self.scratch)

    def next_number(self) -> int:
        return next(self._numbers)

    def scratch_path(self, suffix: str) -> Path:
        return self.scratch / f"{self.next_number()}{suffix}"
