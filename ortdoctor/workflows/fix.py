"""The steps of `ortdoctor fix`, in order."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ortdoctor.errors import OrtDoctorError
from ortdoctor.fixes.fixing import Fixing
from ortdoctor.fixes.freeze import frozen_shapes
from ortdoctor.fixes.loading import record_load_times
from ortdoctor.fixes.request import Request
from ortdoctor.fixes.saving import check_output, save_model
from ortdoctor.fixes.validation import check_request
from ortdoctor.measure.bench import Bench
from ortdoctor.progress import Budget, Progress
from ortdoctor.schema.finding import Finding
from ortdoctor.schema.measurement import OptimizationLevel
from ortdoctor.schema.options import FIX_BUDGET_S, Options, WorkloadOptions
from ortdoctor.schema.report import Report
from ortdoctor.workflows.arguments import (
    InputShapes,
    PathLike,
    check_spelling,
    make_options,
    path_of,
)
from ortdoctor.workflows.gather import Examination, examine
from ortdoctor.workflows.reporting import build_report


def fix(
    model: PathLike,
    output: PathLike,
    *,
    freeze: bool = False,
    opset: int | None = None,
    simplify: bool = False,
    save_optimized: OptimizationLevel | None = None,
    float32: bool = False,
    allow_unproven: bool = False,
    rewrites: bool = True,
    skip: str | Iterable[str] = (),
    threads: int | None = None,
    providers: str | Iterable[str] = (),
    ort: str | None = None,
    python: PathLike | None = None,
    install: bool = True,
    shapes: InputShapes | Sequence[InputShapes] = (),
    dims: Mapping[str, int] | None = None,
    inputs: PathLike | Sequence[PathLike] = (),
    budget: float = FIX_BUDGET_S,
    _progress: Progress | None = None,
) -> Report:
    """Write a faster or repaired model. The arguments mean what the flags of the same names do.

    `report.fix.status` is "written", "no-gain" or "refused", and only the first writes `output`.
    Raises OrtDoctorError for bad arguments, an unreadable model or a place that cannot be written.
    """
    options = make_options(
        providers=providers,
        ort=ort,
        python=python,
        install=install,
        shapes=shapes,
        dims=dims,
        inputs=inputs,
        budget=budget,
    )
    skipped = frozenset([skip] if isinstance(skip, str) else skip)
    request = Request(
        freeze, opset, simplify, save_optimized, float32, allow_unproven, rewrites, skipped, threads
    )
    source, target = path_of(model, "model"), path_of(output, "output")
    progress = _progress or Progress()
    check_request(request)
    check_output(target, [source, *options.workload.input_files])
    check_spelling(target)
    with examine(source, options, progress) as found:
        written = _fix(found, request, target, progress)
    flags = [*request.flags(), *options.flags(FIX_BUDGET_S)]
    command = ["ortdoctor", "fix", found.model.facts.name, "-o", target.name, *flags]
    report = build_report(found.evidence, "fix", command)
    if written:
        report.findings = _findings_in(target, options, progress)
    return report


def _fix(found: Examination, request: Request, output: Path, progress: Progress) -> bool:
    file, evidence = found.file, found.evidence
    check_output(output, file.data_files)
    for defect in file.defects:
        if defect.kind == "external-data":
            raise OrtDoctorError(f"{defect.message} A fix needs all of the weights.")
    if found.worker is None:
        raise OrtDoctorError(
            "A fix is proven by running it, and no runtime works. See `ortdoctor env`, or give "
            "--ort 1.17 or later. For an older release, add the --opset that it loads."
        )
    frozen = frozen_shapes(file.proto, evidence.options.workload) if request.freeze else {}
    budget = Budget(evidence.options.budget_s)
    fixing = Fixing(
        Bench(found.worker, file, found.workload, evidence, budget, progress), request, frozen
    )
    result, evidence.fix = fixing.run(), fixing.outcome
    if result is None:
        return False
    progress.step(f"Writing {output.name}")
    save_model(result, output, external=bool(file.data_files))
    evidence.fix.status, evidence.fix.output = "written", output.name
    evidence.complete = True  # Inputs that only the original refused have left a warning.
    record_load_times(evidence.fix, found.worker, file.path, output, request)
    return True


def _findings_in(output: Path, options: Options, progress: Progress) -> list[Finding]:
    """What the written model still shows without being run."""
    static = replace(options, static=True, workload=WorkloadOptions())
    with examine(output, static, progress) as found:
        return build_report(found.evidence, "check", []).findings
