"""The steps of `ortdoctor check`, in order."""

from collections.abc import Iterable, Mapping, Sequence

from ortdoctor.progress import Budget, Progress
from ortdoctor.schema.finding import NotChecked
from ortdoctor.schema.measurement import Run
from ortdoctor.schema.options import CHECK_BUDGET_S
from ortdoctor.schema.report import Report
from ortdoctor.workflows.arguments import InputShapes, PathLike, make_options, path_of
from ortdoctor.workflows.gather import Examination, examine
from ortdoctor.workflows.reporting import build_report


def diagnose(
    model: PathLike,
    *,
    static: bool = False,
    providers: str | Iterable[str] = (),
    ort: str | None = None,
    python: PathLike | None = None,
    install: bool = True,
    shapes: InputShapes | Sequence[InputShapes] = (),
    dims: Mapping[str, int] | None = None,
    inputs: PathLike | Sequence[PathLike] = (),
    budget: float = CHECK_BUDGET_S,
    _progress: Progress | None = None,
) -> Report:
    """Examine a model file. The arguments mean what the flags of the same names do.

    `shapes` maps input names to shapes; a list of such maps gives several scenarios.
    Raises OrtDoctorError for bad arguments, or a file that is not a model. A model that ONNX
    Runtime refuses, or crashes on, gives a report that says so.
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
        static=static,
    )
    progress = _progress or Progress()
    with examine(path_of(model, "model"), options, progress) as found:
        if reason := _reason_not_to_run(found):
            _skip_measuring(found, reason)
        else:
            _measure(found, progress)
    command = ["ortdoctor", found.model.facts.name, *options.flags(CHECK_BUDGET_S)]
    return build_report(found.evidence, "check", command)


def _reason_not_to_run(found: Examination) -> str | None:
    if found.evidence.options.static:
        return "`--static` runs no inference."
    if found.model.defects or found.evidence.load_failure:
        return "The model does not load."
    return None if found.worker else "There is no runtime that works."


def _skip_measuring(found: Examination, reason: str) -> None:
    evidence = found.evidence
    failure = evidence.load_failure
    failed = not evidence.options.static and (failure or found.model.defects)
    evidence.runs.append(
        Run("cpu", "failed" if failed else "skipped", failure=failure, note=reason)
    )
    evidence.not_checked.append(NotChecked("Speed", reason))
    if failure and failure.kind != "error":
        evidence.complete = False


def _measure(found: Examination, progress: Progress) -> None:
    from ortdoctor.measure.bench import Bench
    from ortdoctor.workflows.experiments import run_experiments

    assert found.worker
    budget = Budget(found.evidence.options.budget_s)
    run_experiments(
        Bench(found.worker, found.file, found.workload, found.evidence, budget, progress)
    )
