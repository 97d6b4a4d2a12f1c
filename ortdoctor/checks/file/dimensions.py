"""What free dimensions cost."""

from collections.abc import Iterator

from ortdoctor.checks.commands import freeze_command
from ortdoctor.checks.registry import Observation, model_rule
from ortdoctor.checks.wording import bucket_advice, dimension_phrase
from ortdoctor.model.convs import QUANTIZED_CONVS
from ortdoctor.model.dimensions import has_growing_cache
from ortdoctor.model.predicted_sizes import convs_of_predicted_size
from ortdoctor.runtime.inputs.usage import required_size
from ortdoctor.schema.evidence import Evidence
from ortdoctor.schema.finding import Remedy
from ortdoctor.schema.model import FreeDimension, Model
from ortdoctor.schema.words import counted, listed, listed_names, quoted, tallied

_COSTLY_RATIO = 1.25
_FEW_CONVS = 3
_CUDNN_FRONTEND = (1, 20)


@model_rule("dynamic-axes")
def dynamic_axes(model: Model, evidence: Evidence) -> Iterator[Observation]:
    if not (dimensions := model.facts.free_dimensions):
        return
    names = listed_names((dimension.label for dimension in dimensions), 4)
    free = f"The inputs have {counted(len(dimensions), 'free dimension')}: {names}."
    details = [_described(dimension) for dimension in dimensions[:8]]
    if has_growing_cache(model.facts):
        message = f"{free} They must stay free, as the key-value cache grows with each token."
        yield Observation(message, details=details, extent=len(dimensions))
        return
    command = freeze_command(model, evidence)
    trial = evidence.measurements.best_trial("fixed-shapes")
    if trial and trial.gained_operators:
        details.append(f"Only fixed shapes get these fusions: {tallied(trial.gained_operators)}.")
    if trial and trial.gain > 1:
        advice = "If your inputs always have this size, fix it in the file"
        advice += ", or override the dimensions in the session." if trial.config.dimensions else "."
        config = trial.config if trial.config.dimensions else None
        yield Observation(
            f"With its shapes fixed, this model runs {trial.gain:.2f}x faster. {free}",
            basis="measured",
            severity="warning" if trial.gain >= _COSTLY_RATIO else None,
            provider=trial.config.provider,
            details=details,
            extent=len(dimensions),
            remedy=Remedy(advice, command, config, speedup=trial.speedup),
        )
    elif trial and trial.speedup:
        message = f"{free} Fixing them gave no gain here."
        yield Observation(message, basis="measured", details=details, extent=len(dimensions))
    else:
        remedy = Remedy("If your inputs always have one size, fixing it can help.", command)
        yield Observation(free, details=details, extent=len(dimensions), remedy=remedy)


def _described(dimension: FreeDimension) -> str:
    places = listed([f"axis {axis.index} of {quoted(axis.input)}" for axis in dimension.axes], 2)
    spelling = {"named": "", "unnamed": ", has no name"}.get(
        dimension.spelling, f", is written as `{dimension.spelling}`"
    )
    convs = f"; it sets the shape of {counted(dimension.conv_count, 'Conv')}"
    return f"{quoted(dimension.label)} is {places}{spelling}{convs * bool(dimension.conv_count)}."


@model_rule("conv-shape-churn")
def conv_shape_churn(model: Model, evidence: Evidence) -> Iterator[Observation]:
    found = evidence.measurements
    constant = {refused.dimension for refused in found.refused_sizes}
    moving = [
        dimension
        for dimension in model.facts.free_dimensions
        if dimension.conv_count and dimension.label not in constant and _varies(model, dimension)
    ]
    # Where CUDA was timed, slow-new-shape says what a change really costs.
    if "cuda" not in evidence.providers or not moving or _was_timed_on_cuda(evidence):
        return
    # CUDA leaves these on the CPU, where cuDNN plays no part.
    if 2 * sum(model.facts.op_counts.get(op, 0) for op in QUANTIZED_CONVS) > model.facts.conv_count:
        return
    worst = max(moving, key=lambda dimension: dimension.conv_count)
    equal = [d for d in moving if d.conv_count == worst.conv_count]
    depthwise = f", {worst.depthwise_count} of them depthwise" if worst.depthwise_count else ""
    verb = "depends" if worst.conv_count == 1 else "depend"
    # A model with recurrent state is fed chunks of one size, whatever it declares.
    harmless = worst.conv_count < _FEW_CONVS or found.recurrent_state
    remedy, buckets = _remedy_for_predicted_size(model), []
    if remedy is None:
        remedy = Remedy(_churn_advice(evidence), freeze_command(model, evidence))
        buckets = bucket_advice(evidence)
    yield Observation(
        f"On CUDA, expect a stall whenever {dimension_phrase(equal)} changes: "
        f"{counted(worst.conv_count, 'Conv')} {verb} on it{depthwise}.",
        basis="predicted",
        severity="note" if harmless else None,
        provider="cuda",
        details=[*_cudnn_behaviour(evidence), *buckets],
        extent=worst.conv_count,
        remedy=remedy,
        cost=2,
    )


def _varies(model: Model, dimension: FreeDimension) -> bool:
    """Exporters often leave the channels free, though the first weight allows only one count."""
    return dimension.role not in ("batch", "channels") and not any(
        required_size(model.graph, axis.input, axis.index) for axis in dimension.axes
    )


def _remedy_for_predicted_size(model: Model) -> Remedy | None:
    labels = {dimension.label for dimension in model.facts.free_dimensions}
    if (count := len(convs_of_predicted_size(model.graph, labels))) < _FEW_CONVS:
        return None
    return Remedy(
        f"Padding the inputs is not enough, as the model itself predicts the size that {count:,} "
        "Convs work on. Split it where that size is known, and pad what the second part gets."
    )


def _was_timed_on_cuda(evidence: Evidence) -> bool:
    real = any(run.provider == "cuda" and not run.software_device for run in evidence.runs)
    return real and any(study.provider == "cuda" for study in evidence.measurements.shape_studies)


def _has_frontend(evidence: Evidence) -> bool:
    return (evidence.release or _CUDNN_FRONTEND) >= _CUDNN_FRONTEND


def _cudnn_behaviour(evidence: Evidence) -> list[str]:
    if _has_frontend(evidence):
        return [
            "From ONNX Runtime 1.20, each Conv keeps its cuDNN plan for the last shape only, so "
            "warming up every shape does not help when they alternate.",
            "No `cudnn_conv_algo_search` mode always wins: `DEFAULT` has been both 7x faster and "
            "50x slower. Run this on the GPU to race the three modes.",
        ]
    return [
        "Before ONNX Runtime 1.20, each Conv benchmarks its algorithms once for each new shape.",
        "`cudnn_conv_algo_search=HEURISTIC` skips that benchmark.",
    ]


def _churn_advice(evidence: Evidence) -> str:
    if _has_frontend(evidence):
        return "Pad inputs to one size, or to a few sizes with a session for each."
    return "Pad inputs to a few sizes, and run each once at start-up."
