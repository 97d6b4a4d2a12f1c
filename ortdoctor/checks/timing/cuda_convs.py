"""Convs that cuDNN must plan again for each shape, or that it runs on its slow engines."""

from collections.abc import Iterator, Sequence

from ortdoctor.checks.commands import freeze_remedy
from ortdoctor.checks.evidence import Evidence
from ortdoctor.checks.messages import explains
from ortdoctor.checks.registry import Observation, model_rule
from ortdoctor.checks.shapes.slow_new_shape import bucket_advice
from ortdoctor.model.convs import QUANTIZED_CONVS
from ortdoctor.model.graph import Model
from ortdoctor.model.predicted_sizes import convs_of_predicted_size
from ortdoctor.schema.finding import Remedy
from ortdoctor.schema.log import LogMessage
from ortdoctor.schema.measurement import SessionConfig
from ortdoctor.schema.model import FreeDimension
from ortdoctor.words import counted, quoted
from ortdoctor.workload.usage import required_size

_FEW_CONVS = 3
_CUDNN_FRONTEND = (1, 20)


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
        remedy = freeze_remedy(model, evidence, _churn_advice(evidence), pads=True)
        buckets = bucket_advice(evidence)
    yield Observation(
        f"On CUDA, expect a stall whenever {_dimension_phrase(equal)} changes: "
        f"{counted(worst.conv_count, 'Conv')} {verb} on it{depthwise}.",
        basis="predicted",
        severity="note" if harmless else None,
        provider="cuda",
        details=[*_cudnn_behaviour(evidence), *buckets],
        extent=worst.conv_count,
        remedy=remedy,
        cost=2,
        minor=True,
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


def _dimension_phrase(dimensions: Sequence[FreeDimension]) -> str:
    """Such as "the height or width", since exporters' own names often say nothing."""
    roles = {"batch": "batch size", "past": "cache length", "channels": "channel count"}
    if any(dimension.role == "other" for dimension in dimensions):
        return quoted(dimensions[0].label)
    *others, last = dict.fromkeys(roles.get(d.role, d.role) for d in dimensions)
    return f"the {', '.join(others)} or {last}" if others else f"the {last}"


@explains("cudnn-fallback", "cudnn-fallback-mode")
def cudnn_fallback(message: LogMessage, _: Evidence) -> Observation:
    return Observation(
        f"cuDNN ran {counted(len(message.names) or message.count, 'convolution')} on its "
        "fallback engines. Since ORT 1.20, that is what the search mode `DEFAULT` selects.",
        provider="cuda",
        nodes=message.names,
        remedy=Remedy(
            "Set `cudnn_conv_algo_search` to `HEURISTIC`. If the input's shape changes on nearly "
            "every run, time both: `DEFAULT` can then be the faster.",
            config=SessionConfig("cuda", {"cudnn_conv_algo_search": "HEURISTIC"}),
        ),
        cost=10,
    )
