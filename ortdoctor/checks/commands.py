"""The commands that remedies suggest."""

from pathlib import PurePath

from ortdoctor.checks.evidence import Evidence
from ortdoctor.model.graph import Model


def fix_command(model: Model, evidence: Evidence, *flags: str) -> list[str]:
    """`ortdoctor fix` for this model, aimed at the release and providers under review."""
    name = model.facts.name
    command = ["ortdoctor", "fix", name, "-o", f"{PurePath(name).stem}.fixed.onnx", *flags]
    if release := evidence.options.runtime.ort:
        command += ["--ort", release]
    for provider in evidence.options.providers:
        command += ["--provider", provider]
    return command


def freeze_command(model: Model, evidence: Evidence) -> list[str]:
    """`fix --freeze` at the first scenario's shapes."""
    shapes = next((scenario.shapes for scenario in evidence.measurements.scenarios), {})
    free = {axis.input for dimension in model.facts.free_dimensions for axis in dimension.axes}
    flags = ["--freeze"]
    for name, shape in shapes.items():
        if name in free:
            flags += ["--shape", f"{name}={','.join(map(str, shape))}"]
    return fix_command(model, evidence, *flags)
