"""Puts a checked cure into words, and into a command where ortdoctor has one."""

from ortdoctor.checks.commands import fix_command, freeze_command
from ortdoctor.checks.gpu.cpu_nodes import Group
from ortdoctor.schema.evidence import Evidence
from ortdoctor.schema.finding import Remedy
from ortdoctor.schema.placement import Cure, Placement
from ortdoctor.schema.words import tallied

_CHANGES = {
    "opset": "Convert the model to opset {}",
    "release": "Upgrade to ORT {}",
    "fixed-shape": "Freeze the input shapes",
    "float-model": "Use a float32 model",
}


def remedy_for(cure: Cure, placement: Placement, evidence: Evidence, moved: str = "") -> Remedy:
    effects = [f"{moved} would move to the GPU"] if moved else []
    if cure.memcpy_count != placement.memcpy_count:
        effects.append(
            f"the copies would go from {placement.memcpy_count:,} to {cure.memcpy_count:,}"
        )
    remedy = Remedy(f"{_CHANGES[cure.kind].format(cure.target)}: {', and '.join(effects)}.")
    if evidence.model and cure.kind == "opset":
        remedy.command = fix_command(evidence.model, evidence, "--opset", cure.target)
    elif evidence.model and cure.kind == "fixed-shape":
        remedy.command = freeze_command(evidence.model, evidence)
    return remedy


def remedies_for(group: Group, evidence: Evidence, first: str = "") -> list[Remedy]:
    """The most helpful first, unless `first` names the kind of cure to lead with."""
    remedies = []
    for cure in sorted(group.cures(), key=lambda cure: cure.kind != first):
        moved = tallied(node.op_type for node in group.cured_by(cure))
        remedies.append(remedy_for(cure, group.placement, evidence, moved))
    return remedies
