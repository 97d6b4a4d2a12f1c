"""Studies the files that are checked together and that form a pipeline."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ortdoctor.errors import OrtDoctorError
from ortdoctor.experiments.generation.request import Arrays, taken_by, time_request
from ortdoctor.model.caches import token_input
from ortdoctor.model.describe import describe
from ortdoctor.model.dimensions import fed_inputs
from ortdoctor.model.file import ModelFile, open_model
from ortdoctor.model.graph import Model
from ortdoctor.model.pipelines import Route, encoder_feeds, find_routes
from ortdoctor.model.repeated_weights import repeated_bytes
from ortdoctor.options import Options, WorkloadOptions
from ortdoctor.ort.process import WorkerError
from ortdoctor.progress import Budget, Progress
from ortdoctor.schema.generation import ModelPipeline, PipelinePart
from ortdoctor.workflows.examine import started_worker
from ortdoctor.workload.workload import Case, Workload

_BUDGET_SHARE = 0.3


class _Studied(NamedTuple):
    pipeline: ModelPipeline
    upstream: dict[Path, Arrays]
    encoder_took_inputs: bool


class Pipelines:
    """Each folder is read, and each pipeline timed, when its first file is checked."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self._folders: dict[Path, list[Path]] = defaultdict(list)
        for path in paths:
            self._folders[path.parent].append(path)
        self._studied: dict[Route, _Studied] = {}

    def join(
        self, path: Path, options: Options, progress: Progress
    ) -> tuple[list[ModelPipeline], Options]:
        """The pipelines that hold this file, and the options with what they feed it."""
        if len(paths := self._folders.pop(path.parent, [])) > 1:
            self._studied |= _study_folder(paths, options, progress)
        own = [one for route, one in self._studied.items() if path in route]
        for one in own[:1]:
            workload = replace(options.workload, upstream=one.upstream.get(path, {}))
            if one.encoder_took_inputs and path in one.upstream:
                workload = replace(workload, input_files=[], expected_files=[])
            options = replace(options, workload=workload)
        return [one.pipeline for one in own], options


def _study_folder(paths: list[Path], options: Options, progress: Progress) -> dict[Route, _Studied]:
    files = {}
    for path in paths:
        with suppress(OrtDoctorError):  # Its own report says why.
            files[path] = open_model(path)
    if not any(map(_may_decode, files.values())):
        return {}
    models = {path: describe(file) for path, file in files.items() if not file.defects}
    found = {}
    for route in find_routes({path: model.facts for path, model in models.items()}):
        progress.step(f"Following the pipeline that ends in {route.steps.name}")
        repeated = repeated_bytes(files[path] for path in route.files)
        found[route] = _study(route, models, ModelPipeline([], repeated), options, progress)
    return found


def _may_decode(file: ModelFile) -> bool:
    inputs = fed_inputs(file.proto)
    has_cache = any(len(info.type.tensor_type.shape.dim) >= 3 for info in inputs)
    return has_cache and token_input(inputs) is not None


def _study(
    route: Route,
    models: dict[Path, Model],
    pipeline: ModelPipeline,
    options: Options,
    progress: Progress,
) -> _Studied:
    source, took_inputs = None, False
    if route.encoder:
        source = Workload(models[route.encoder], WorkloadOptions())
        with suppress(OrtDoctorError):  # Then they are meant for another file.
            source = Workload(source.model, options.workload)
            took_inputs = bool(options.workload.input_files)
    request = None
    pipeline.note = "`--static` runs no inference." if options.static else ""
    if not options.static:
        with started_worker(options, progress) as worker:
            try:
                budget = Budget(options.budget_s * _BUDGET_SHARE)
                request = worker and time_request(worker, route, models, source, budget)
                pipeline.note = "" if request else "There is no runtime."
            except WorkerError as error:
                pipeline.note = (
                    f"A request through these files failed during {error.failure.stage}."
                )
    arrays = request.upstream if request else {}
    upstream = {path: taken_by(models[path], arrays.get(path, {})) for path in route[1:] if path}
    for path in route.files:
        fed = WorkloadOptions(upstream=upstream.get(path, {}))
        workload = source if source and path == route.encoder else Workload(models[path], fed)
        accepted = request.encoder_case if request and path == route.encoder else None
        case = accepted or workload.cases[0]
        pipeline.parts.append(_part(route, path, workload, case, models[route.prompt]))
    if request:
        steps_ms = request.step_ms * (request.new_tokens - 1)
        times = {"encoder": request.encoder_ms, "prompt": request.prompt_ms, "steps": steps_ms}
        for part in pipeline.parts:
            part.ms = sum(times[role] for role in part.role.split(" and "))
        pipeline.new_tokens, pipeline.tokens_per_s = request.new_tokens, 1000 / request.step_ms
        pipeline.first_token_ms = request.encoder_ms + request.prompt_ms
    return _Studied(pipeline, upstream, took_inputs)


def _part(route: Route, path: Path, workload: Workload, case: Case, prompt: Model) -> PipelinePart:
    facts, shapes = workload.model.facts, workload.shapes(case)
    part = PipelinePart(facts.name, "prompt and steps", facts.inputs, shapes, facts.decoder)
    if path == route.encoder:
        part.role, part.feeds = "encoder", encoder_feeds(facts, prompt.facts)
    elif route.prompt != route.steps:
        part.role = "prompt" if path == route.prompt else "steps"
    return part
