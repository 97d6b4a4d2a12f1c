"""What to do next when no experiment has found the cause of a failure."""

from ortdoctor.checks.commands import check_command, reduce_command
from ortdoctor.checks.evidence import Evidence
from ortdoctor.model.graph import Model
from ortdoctor.releases import NEWEST_KNOWN, release_text
from ortdoctor.schema.causes import Diagnosis
from ortdoctor.schema.finding import Remedy
from ortdoctor.words import listed

_RELEASES_BACK = 4


def next_step(found: Diagnosis, model: Model, evidence: Evidence) -> Remedy:
    if not any(one is found for one in evidence.diagnoses):
        advice = "Let ortdoctor try whether the model, an optimizer or the release is at fault."
        return Remedy(advice, check_command(model, evidence))
    tried = "It fails without optimizations too"
    if failing := [other.ort_version for other in found.releases]:
        return Remedy(
            f"{tried}, and on ORT {listed(failing)}, so the model is most likely faulty. Cut it "
            "down to the nodes that fail, and mend those in the source model.",
            reduce_command(model, evidence),
        )
    other = NEWEST_KNOWN
    if (evidence.release or other) >= other:
        other = (other[0], other[1] - _RELEASES_BACK)
    return Remedy(
        f"{tried}, and no other release of ORT is at hand. This command installs one privately "
        "and tries it. If that fails as well, the model is most likely faulty: export it again.",
        check_command(model, evidence, ort=release_text(other)),
    )
