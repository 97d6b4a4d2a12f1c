"""The proof region by region, for when the outputs cannot tell."""

from collections.abc import Sequence
from typing import NamedTuple

from ortdoctor.fixes.editable import to_editable, to_source
from ortdoctor.fixes.opset.convert import convert_opset
from ortdoctor.fixes.proof.changes import changes
from ortdoctor.fixes.proof.gaps import ROUNDING, gaps
from ortdoctor.fixes.proof.side_by_side import side_by_side
from ortdoctor.fixes.refusal import Refusal
from ortdoctor.fixes.runner import Runner
from ortdoctor.fixes.versions import opset_of
from ortdoctor.runtime.client import WorkerError
from ortdoctor.runtime.session import Feeds, InMemory


class Regions(NamedTuple):
    tensor_count: int
    gap: float


def compare_regions(
    runner: Runner, original: InMemory, candidate: InMemory, cases: Sequence[Feeds]
) -> Regions | None:
    """None if they cannot be compared, or hold nothing but zeros."""
    opset = max(opset_of(original.proto), opset_of(candidate.proto))
    try:
        old, new = (_raised(runner, source, opset, cases) for source in (original, candidate))
        if not (changed := changes(old, new)).nodes:
            return Regions(0, 0.0)
        model = side_by_side(old, new, changed)
        results = runner.outputs(model.source, cases) if model.compared else []
    except Refusal:
        return None
    except WorkerError as error:
        if error.failure.kind != "error":
            raise
        return None
    if all(map(model.is_silent, results)):
        return None
    return Regions(len(model.compared), max(map(model.largest_gap, results)))


def _raised(runner: Runner, source: InMemory, opset: int, cases: Sequence[Feeds]) -> InMemory:
    """One graph has one opset. Without ORT's fusions, raising it must change next to nothing."""
    if opset_of(source.proto) == opset:
        return source
    model = to_editable(source)
    convert_opset(model, opset)
    raised = to_source(model, source, runner.worker.scratch)
    before, after = (runner.outputs(side, cases, "disabled") for side in (source, raised))
    if max(gaps(before, after).values()) > ROUNDING:
        raise Refusal("The outputs change with the opset.")
    return raised
