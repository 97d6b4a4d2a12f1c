"""Free dimensions that stop DirectML from compiling the graph."""

from collections.abc import Iterator

from ortdoctor.checks.commands import freeze_remedy
from ortdoctor.checks.evidence import Evidence
from ortdoctor.checks.registry import Observation, model_rule
from ortdoctor.model.dimensions import has_growing_cache
from ortdoctor.model.graph import Model
from ortdoctor.schema.finding import Remedy
from ortdoctor.schema.measurement import SessionConfig
from ortdoctor.words import listed_names

_WORTHWHILE_SHARE = 0.2


@model_rule("directml-dynamic-shapes")
def directml_dynamic_shapes(model: Model, evidence: Evidence) -> Iterator[Observation]:
    placement = evidence.placement.get("directml")
    fusion = placement and placement.fusion
    if not placement or not fusion or fusion.fusable_when_fixed is None:
        return
    gain = fusion.fusable_when_fixed - fusion.fusable
    if gain < max(2, _WORTHWHILE_SHARE * fusion.node_count):
        return
    free = model.facts.free_dimensions
    # Free dimensions are no fault in themselves, and a key-value cache cannot do without them.
    intended = "directml" in evidence.options.providers or placement.basis == "measured"
    avoidable = not has_growing_cache(model.facts)
    yield Observation(
        f"DirectML can fuse {fusion.fusable:,} of its {fusion.node_count:,} nodes, and dispatches "
        f"the rest one by one. With {listed_names(dimension.label for dimension in free)} fixed, "
        f"it could fuse or fold {fusion.fusable_when_fixed:,}.",
        basis="predicted",
        severity="warning" if intended and avoidable else "note",
        provider="directml",
        extent=gain,
        remedy=_remedy(model, evidence),
        cost=1 + gain / fusion.node_count,
    )


def _remedy(model: Model, evidence: Evidence) -> Remedy:
    if has_growing_cache(model.facts):
        return Remedy("This one's cache grows with each token. Export it with a fixed length.")
    free = model.facts.free_dimensions
    sizes = next((scenario.dimensions for scenario in evidence.measurements.scenarios), {})
    if all(dimension.spelling == "named" and dimension.label in sizes for dimension in free):
        overrides = {dimension.label: sizes[dimension.label] for dimension in free}
        return Remedy(
            "Override the free dimensions with your sizes, and keep one session for each size.",
            config=SessionConfig(provider="directml", dimensions=overrides),
        )
    advice = "An override needs a name, which some of these axes lack, so freeze the shapes."
    return freeze_remedy(model, evidence, advice)
