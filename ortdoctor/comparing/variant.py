"""One way to run a model."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import msgspec

from ortdoctor.comparing.inner import with_taps
from ortdoctor.comparing.metrics import Outputs
from ortdoctor.edit.saving import save_model
from ortdoctor.model.randomness import seeded
from ortdoctor.model.skeleton import Skeleton
from ortdoctor.ort.client import DEFAULT_TIMEOUT_S, Worker
from ortdoctor.ort.session import Feeds, Session
from ortdoctor.ort.worker.onnx_tools import evaluate
from ortdoctor.ort.worker.values import pack, unpack
from ortdoctor.schema.measurement import SessionConfig


@dataclass(frozen=True)
class Variant:
    """A model, a runtime, a provider and session options. Running it can raise WorkerError."""

    worker: Worker
    model: Skeleton
    config: SessionConfig = field(default_factory=SessionConfig)
    timeout_s: float = DEFAULT_TIMEOUT_S
    """For creating a session, and for each single run."""
    file: Path | None = None
    """The model's file, to be opened as the user's program opens it."""
    by_evaluator: bool = False
    """onnx's reference evaluator gives the outputs, for a model that ORT does not load."""

    def with_model(self, model: Skeleton) -> Self:
        return replace(self, model=model, file=None)

    def with_options(self, **options: Any) -> Self:
        return replace(self, config=msgspec.structs.replace(self.config, **options))

    def open(
        self, *, profile: bool = False, save_to: Path | None = None, log_optimizers: bool = False
    ) -> Session:
        source = self.file or seeded(self.model)
        return Session(
            self.worker,
            source,
            self.config,
            timeout_s=self.timeout_s,
            profile=profile,
            save_to=save_to,
            log_optimizers=log_optimizers,
        )

    def outputs(self, cases: Sequence[Feeds]) -> Sequence[Outputs]:
        if self.by_evaluator:
            return self._evaluated(cases)
        with self.open() as session:
            return [session.outputs(case) for case in cases]

    def inner_tensors(self, names: Iterable[str], cases: Sequence[Feeds]) -> Sequence[Outputs]:
        """These tensors of the main graph, as float32."""
        taps = {name: f"{name}:tap" for name in names}
        results = self.with_model(with_taps(self.model, taps)).outputs(cases)
        return [{name: result[tap] for name, tap in taps.items()} for result in results]

    def _evaluated(self, cases: Sequence[Feeds]) -> Sequence[Outputs]:
        path = self.worker.scratch_path(".onnx")
        save_model(self.model, path)
        stage = "running onnx's reference evaluator"
        run = self.worker.tools().remote(evaluate, stage, self.timeout_s)
        try:
            return list(unpack(run(str(path), [pack(dict(case)) for case in cases])))
        finally:
            path.unlink()
