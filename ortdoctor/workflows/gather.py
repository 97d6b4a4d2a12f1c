"""Gathers the evidence that needs no inference."""

from __future__ import annotations

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from ortdoctor.errors import OrtDoctorError
from ortdoctor.model.sniff import check_readable
from ortdoctor.progress import Progress
from ortdoctor.runtime.client import Worker, WorkerError
from ortdoctor.runtime.locate import locate_runtime
from ortdoctor.schema.evidence import Evidence
from ortdoctor.schema.finding import NotChecked
from ortdoctor.schema.options import Options
from ortdoctor.schema.releases import NEWEST_KNOWN, Limits, known_limits, release_of, release_text
from ortdoctor.workflows.arguments import check_spelling

if TYPE_CHECKING:
    from ortdoctor.model.file import ModelFile
    from ortdoctor.runtime.inputs.workload import Workload
    from ortdoctor.schema.model import Model


@dataclass(frozen=True)
class Examination:
    file: ModelFile
    model: Model
    workload: Workload
    worker: Worker | None
    """None if there is no runtime that works."""
    evidence: Evidence


@contextmanager
def examine(path: Path, options: Options, progress: Progress) -> Iterator[Examination]:
    """The worker lives until the block ends."""
    check_readable(path)  # Before a runtime is installed for it.
    check_spelling(path)
    with started_worker(options, progress) as worker:
        yield _examine(path, options, worker, progress)


@contextmanager
def started_worker(options: Options, progress: Progress) -> Iterator[Worker | None]:
    if runtime := locate_runtime(options.runtime, progress):
        with Worker(runtime) as worker:
            yield worker
    else:
        yield None


def _examine(
    path: Path, options: Options, worker: Worker | None, progress: Progress
) -> Examination:
    # Importing onnx takes as long as the worker's import of ORT, so the two overlap.
    from ortdoctor.model.describe import describe
    from ortdoctor.model.file import open_model
    from ortdoctor.placement.review import basic_graph, review_placement
    from ortdoctor.runtime.environment.inspection import inspect_environment
    from ortdoctor.runtime.inputs.state import recurrent_state
    from ortdoctor.runtime.inputs.workload import Workload

    progress.step(f"Reading {path.name}")
    file = open_model(path)
    evidence = Evidence(options)
    with ThreadPoolExecutor(1) as pool:  # This thread mostly waits for the worker.
        description = pool.submit(describe, file)
        evidence.environment = inspect_environment(worker, probe=not options.static)
        worker = _if_working(worker, evidence)
        evidence.limits = _limits(worker, options.runtime.ort)
        basic = basic_graph(file, worker)
    evidence.model = model = description.result()

    workload = Workload(model, options.workload)
    evidence.measurements.scenarios = workload.scenarios
    evidence.measurements.recurrent_state = recurrent_state(workload)
    progress.step("Predicting where each node runs")
    review_placement(evidence, file, worker, basic)
    return Examination(file, model, workload, worker, evidence)


def _if_working(worker: Worker | None, evidence: Evidence) -> Worker | None:
    reason = "There is no runtime."
    try:
        if worker and worker.info:
            return worker
    except WorkerError as error:
        python = evidence.options.runtime.python
        if python and not (evidence.environment and evidence.environment.runtime_packages):
            cause = error.failure.message.splitlines()[0].rstrip(".")
            raise OrtDoctorError(
                f"--python: {python} cannot import onnxruntime ({cause}). "
                "Name the Python that your program uses."
            ) from error
        reason = "ONNX Runtime cannot be imported."
        evidence.complete = False
    evidence.not_checked.append(NotChecked("Whether the model loads", reason))
    return None


def _limits(worker: Worker | None, asked: str | None) -> Limits:
    if worker is None:
        return known_limits(asked or release_text(NEWEST_KNOWN))
    if asked and release_of(asked) != release_of(found := worker.info.ort_version):
        raise OrtDoctorError(f"--ort is {asked}, but --python has {found}. Give one of the two.")
    return worker.limits
