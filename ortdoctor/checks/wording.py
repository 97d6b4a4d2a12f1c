"""Phrases that several rules use."""

from collections.abc import Sequence

from ortdoctor.schema.evidence import Evidence
from ortdoctor.schema.model import FreeDimension
from ortdoctor.schema.words import listed, quoted

_HARMLESS_DIFFERENCE = 1e-3


def dimension_phrase(dimensions: Sequence[FreeDimension]) -> str:
    """Such as "the height or width", since exporters' own names often say nothing."""
    roles = {"batch": "batch size", "past": "cache length", "channels": "channel count"}
    if any(dimension.role == "other" for dimension in dimensions):
        return quoted(dimensions[0].label)
    *others, last = dict.fromkeys(roles.get(d.role, d.role) for d in dimensions)
    return f"the {', '.join(others)} or {last}" if others else f"the {last}"


def bucket_advice(evidence: Evidence) -> list[str]:
    for study in evidence.measurements.shape_studies:
        if not (buckets := study.buckets):
            continue
        sizes = listed([str(size) for size in buckets.sizes])
        lines = [
            f"Padding {quoted(study.dimension)} up to the sizes {sizes} wastes "
            f"{buckets.padding_waste:.0%} of the work on average."
        ]
        if (moved := buckets.output_difference) is None:
            return [*lines, "Whether padding changes the outputs could not be checked."]
        if moved > _HARMLESS_DIFFERENCE:
            effect = f"by up to {moved:.0%} of their largest value" if moved >= 0.01 else "slightly"
            return [
                *lines,
                f"Padding with zeros changed the outputs {effect}: check your accuracy.",
            ]
        return [*lines, "Padding with zeros left the outputs as they were."]
    return []
