"""What free dimensions cost."""

from collections.abc import Iterator

from ortdoctor.checks.commands import freeze_remedy
from ortdoctor.checks.evidence import Evidence
from ortdoctor.checks.registry import Observation, model_rule
from ortdoctor.model.dimensions import has_growing_cache
from ortdoctor.model.graph import Model
from ortdoctor.schema.model import FreeDimension
from ortdoctor.words import counted, listed, listed_names, quoted, tallied

_COSTLY_RATIO = 1.25


@model_rule("dynamic-axes")
def dynamic_axes(model: Model, evidence: Evidence) -> Iterator[Observation]:
    if not (dimensions := model.facts.free_dimensions):
        return
    names = listed_names((dimension.label for dimension in dimensions), 4)
    free = f"The inputs have {counted(len(dimensions), 'free dimension')}: {names}."
    details = [_described(dimension) for dimension in dimensions[:8]]
    if has_growing_cache(model.facts):
        message = f"{free} They must stay free, as the key-value cache grows with each token."
        yield Observation(message, details=details, extent=len(dimensions), minor=True)
        return
    trial = evidence.measurements.best_trial("fixed-shapes")
    if trial and trial.gained_operators:
        details.append(f"Only fixed shapes get these fusions: {tallied(trial.gained_operators)}.")
    if trial and trial.gain > 1:
        advice = "If your inputs always have this size, fix it in the file"
        advice += ", or override the dimensions in the session." if trial.config.dimensions else "."
        remedy = freeze_remedy(model, evidence, advice)
        remedy.config = trial.config if trial.config.dimensions else None
        remedy.speedup = trial.speedup
        yield Observation(
            f"With its shapes fixed, this model runs {trial.gain:.2f}x faster. {free}",
            basis="measured",
            severity="warning" if trial.gain >= _COSTLY_RATIO else None,
            provider=trial.config.provider,
            details=details,
            extent=len(dimensions),
            remedy=remedy,
        )
    elif trial and trial.speedup:
        result = "was inconclusive" if trial.speedup.may_hide_gain else "showed no gain"
        message = f"{free} A race with them fixed {result}."
        yield Observation(
            message, basis="measured", details=details, extent=len(dimensions), minor=True
        )
    else:
        remedy = freeze_remedy(model, evidence, "If your inputs have one size, fixing it can help.")
        yield Observation(free, details=details, extent=len(dimensions), remedy=remedy, minor=True)


def _described(dimension: FreeDimension) -> str:
    places = listed([f"axis {axis.index} of {quoted(axis.input)}" for axis in dimension.axes], 2)
    spelling = {"named": "", "unnamed": ", has no name"}.get(
        dimension.spelling, f", is written as `{dimension.spelling}`"
    )
    text = f"{quoted(dimension.label)} is {places}{spelling}"
    if dimension.conv_count:
        text += f"; it sets the shape of {counted(dimension.conv_count, 'Conv')}"
    return f"{text}."
