"""A scale that flattens or clips a tensor."""

from collections.abc import Iterator

from ortdoctor.checks.evidence import Evidence
from ortdoctor.checks.outputs.wording import advice, change, details_of, names_of, the_node
from ortdoctor.checks.registry import Observation, rule
from ortdoctor.schema.finding import Remedy
from ortdoctor.words import quoted

_CURES = {
    "flattened": "Leave this node and those after it in float, with `nodes_to_exclude`, or "
    "return values of different scale as separate outputs.",
    "clipped": "Calibrate again on data like these, or leave the node in float.",
}


@rule("quantization-damage")
def quantization_damage(evidence: Evidence) -> Iterator[Observation]:
    if not evidence.outputs or not (found := evidence.outputs.quantization) or not found.effect:
        return
    is_certain = found.on_any_input or evidence.outputs.real_inputs
    what = "rounds away" if found.kind == "flattened" else "clips"
    values = f"The values run from {found.low:.3g} to {found.high:.3g}"
    yield Observation(
        f"Quantization {what} the values of {quoted(found.tensor)} at {the_node(found.nodes)}, "
        f"which changes {change(found.effect)}.",
        basis="measured",
        severity="error" if is_certain and found.kind == "flattened" else "warning",
        details=[f"{values}, and the scale is {found.step:.3g}.", *details_of(found.effect)],
        nodes=names_of(found),
        tensors=[found.tensor],
        remedy=Remedy(advice(_CURES[found.kind], is_certain=is_certain)),
        cost=1e5,
    )
