"""Models that are newer than the runtime."""

from collections.abc import Iterator

from ortdoctor.checks.commands import fix_command
from ortdoctor.checks.registry import Observation, model_rule
from ortdoctor.schema.evidence import Evidence
from ortdoctor.schema.finding import Remedy
from ortdoctor.schema.model import Model
from ortdoctor.schema.releases import Limits, first_release_loading


@model_rule("opset-too-new")
def opset_too_new(model: Model, evidence: Evidence) -> Iterator[Observation]:
    if (limits := evidence.limits) is None:
        return
    for domain, highest in limits.opsets.items():
        if (opset := model.facts.opsets.get(domain, 0)) <= highest:
            continue
        standard = domain == "ai.onnx"
        command = fix_command(model, evidence, "--opset", str(highest)) if standard else []
        yield Observation(
            f"{_refusal(limits)}: it uses {domain} opset {opset}, and the highest there is "
            f"{highest}.{_caveat(limits)}",
            remedy=Remedy(
                f"Convert or export the model at opset {highest}{_or_upgrade(model)}.",
                command,
                fix="lower-opset" if standard else None,
            ),
            cost=2,
        )


@model_rule("ir-version-too-new")
def ir_version_too_new(model: Model, evidence: Evidence) -> Iterator[Observation]:
    limits = evidence.limits
    if limits and model.facts.ir_version > limits.ir_version:
        yield Observation(
            f"{_refusal(limits)}: its IR version is {model.facts.ir_version}, and the highest "
            f"there is {limits.ir_version}.{_caveat(limits)}",
            remedy=Remedy(
                f"Lower the IR version to {limits.ir_version}{_or_upgrade(model)}.",
                fix_command(model, evidence),
                fix="lower-ir-version",
            ),
        )


def _refusal(limits: Limits) -> str:
    return f"ONNX Runtime {limits.ort_version} will not load this model"


def _caveat(limits: Limits) -> str:
    return "" if limits.exact else " This limit is approximate: the release was not run."


def _or_upgrade(model: Model) -> str:
    opsets = model.facts.opsets
    release = first_release_loading(
        model.facts.ir_version, opsets.get("ai.onnx", 0), opsets.get("ai.onnx.ml", 0)
    )
    return f", or deploy ONNX Runtime {release} or later" if release else ""
