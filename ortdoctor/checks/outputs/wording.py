"""The words that the findings on outputs share."""

import math
from collections.abc import Sequence

from ortdoctor.schema.measurement import UNBOUNDED
from ortdoctor.schema.outputs import NodeRef, OutputError, OutputFault, PartError
from ortdoctor.schema.report import Report
from ortdoctor.words import continued, counted, listed, percent, quoted

CONFIRM = "The inputs were made up: confirm it with `--inputs`."


def agreement(share: float) -> str:
    """Never rounded up to 100%."""
    return f"{math.floor(share * 1000 + 1e-6) / 10:g}%"


def part_name(part: PartError) -> str:
    if part.indices:
        return f"indices {listed(list(map(str, part.indices)), 3)} of axis {part.axis}"
    if part.stop - part.start == 1:
        return f"index {part.start} of axis {part.axis}"
    return f"indices {part.start} to {part.stop - 1} of axis {part.axis}"


def change(error: OutputError) -> str:
    """Such as `"logits" by 12%`, to follow "changes"."""
    name = quoted(error.name)
    if error.of_worst_part >= UNBOUNDED:
        return f"{name} beyond comparison"
    if error.exact:
        return f"{percent(error.error)} of the values of {name}"
    if error.of_worst_part > 2 * error.error:
        part = max(error.parts, key=lambda one: one.error)
        return f"a part of {name} by {percent(part.error)}"
    return f"{name} by {percent(error.error)}"


def measures(error: OutputError) -> str:
    """One output's figures, as a sentence without its name."""
    if error.mismatch:
        return error.mismatch
    if error.exact:
        return f"{percent(error.error)} of its values differ."
    if error.error >= UNBOUNDED:
        return "The reference is all zeros, and the other is not."
    figures = [f"The relative error is {percent(error.error)}"]
    if error.top1_agreement is not None:
        figures.append(f"top-1 agrees on {agreement(error.top1_agreement)}")
    if error.top5_agreement is not None:
        figures.append(f"top-5 on {agreement(error.top5_agreement)}")
    if error.cosine is not None:
        figures.append(f"the cosine is {error.cosine:.4f}")
    figures += [f"{part_name(part)} differ by {percent(part.error)}" for part in error.parts]
    return f"{'; '.join(figures)}."


def details_of(error: OutputError | None) -> list[str]:
    return [f"{quoted(error.name)}: {continued(measures(error))}"] if error else []


def the_node(nodes: Sequence[NodeRef]) -> str:
    return f"the {nodes[0].op_type} {quoted(nodes[0].node)}"


def at_node(nodes: Sequence[NodeRef], lead: str = ", starting at ") -> str:
    return lead + the_node(nodes) if nodes else ""


def names_of(fault: OutputFault) -> list[str]:
    return [one.node for one in fault.nodes]


def advice(text: str, *, is_certain: bool) -> str:
    return text if is_certain else f"{text} {CONFIRM}"


def of_outputs(report: Report) -> str:
    """The verdict's sentence on whether the outputs were checked, and against what."""
    if report.kind != "check":
        return ""
    if not (checks := report.output_checks):
        return "Its outputs were not checked."
    if not checks.real_inputs:
        return "Its outputs were checked on made-up inputs only."
    samples = counted(checks.sample_count, "real sample")
    if not checks.expected:
        return f"Its outputs were checked on {samples}, with no expected values."
    worst = max(error.of_worst_part for error in checks.expected.errors)
    if worst >= UNBOUNDED:
        return f"Its outputs could not be compared with the expected ones on {samples}."
    if not worst:
        return f"Its outputs equal the expected ones on {samples}."
    return f"Its outputs are within {percent(worst)} of the expected ones on {samples}."
