"""Fills in everything about placement for the providers under review."""

from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

from onnx import ModelProto

from ortdoctor.model.dimensions import has_growing_cache
from ortdoctor.model.file import ModelFile
from ortdoctor.placement.cures import by_release, cure, cures
from ortdoctor.placement.exactness import why_approximate, why_unoptimized
from ortdoctor.placement.folding import Folding
from ortdoctor.placement.fusion import fusion
from ortdoctor.placement.graphs import OptimizedModel
from ortdoctor.placement.islands import RunShapes, described_copies, islands
from ortdoctor.placement.missing import missing_kernels
from ortdoctor.placement.outcomes import Predictor
from ortdoctor.placement.partition import TypedGraph
from ortdoctor.placement.predict import as_placement
from ortdoctor.placement.restore import Original
from ortdoctor.placement.tables import GPU_PROVIDERS, Table, table_for
from ortdoctor.runtime.client import Worker, WorkerError
from ortdoctor.runtime.session import NOT_SAVED, optimized_graph, skeleton_of
from ortdoctor.schema.evidence import Evidence
from ortdoctor.schema.finding import NotChecked
from ortdoctor.schema.measurement import Failure
from ortdoctor.schema.model import Model
from ortdoctor.schema.placement import Placement
from ortdoctor.schema.providers import provider_label
from ortdoctor.schema.releases import NEWEST_KNOWN, known_limits

_QUICK_NODES = 2000


def basic_graph(file: ModelFile, worker: Worker | None) -> ModelProto | Failure | None:
    """The slow step before `review_placement`, apart so that other work can overlap it."""
    if worker is None or file.defects:
        return None
    try:
        return optimized_graph(worker, skeleton_of(file), "basic")
    except WorkerError as error:
        return error.failure


def review_placement(
    evidence: Evidence, file: ModelFile, worker: Worker | None, basic: ModelProto | Failure | None
) -> None:
    """Sets optimized or load_failure, missing_kernels, placement and not_checked."""
    assert evidence.model and evidence.limits
    model, version = evidence.model, evidence.limits.ort_version
    optimized = None
    if basic is NOT_SAVED:
        reason = f"The optimized graph could not be saved. {NOT_SAVED.message}"
        evidence.not_checked.append(NotChecked("Exact placement", reason))
    elif isinstance(basic, Failure):
        evidence.load_failure = basic
    elif worker and basic:
        optimized = OptimizedModel(worker, skeleton_of(file), Original(model.graph), basic)
        evidence.optimized = optimized.typed.graph
    if optimized is None and (not worker or model.defects or evidence.load_failure):
        cpu = table_for("cpu", version)
        evidence.missing_kernels = missing_kernels(TypedGraph(model.graph), cpu)

    review = _Review(evidence, model, version, optimized)
    for provider in evidence.providers:
        if reason := _why_not_checked(provider, model, version):
            subject = f"Placement on {provider_label(provider)}"
            evidence.not_checked.append(NotChecked(subject, reason, provider))
        elif provider in GPU_PROVIDERS:
            evidence.placement[provider] = review.placement(table_for(provider, version))


def _why_not_checked(provider: str, model: Model, version: str) -> str:
    if provider == "cpu":
        return ""
    if provider not in GPU_PROVIDERS:
        return "There is no kernel table for it. Run ortdoctor where it works, to measure it."
    table, opset = table_for(provider, version), model.facts.opsets.get("ai.onnx", 0)
    limit = known_limits(table.version).opsets["ai.onnx"]
    if opset <= limit:
        return ""
    if table.reviewed > NEWEST_KNOWN and provider == "cuda":
        return f"The newest kernel table, that of ORT {table.version}, ends at opset {limit}."
    return f"ORT {table.version} with {provider_label(provider)} cannot load opset {opset}."


@dataclass
class _Review:
    evidence: Evidence
    model: Model
    version: str
    optimized: OptimizedModel | None
    _when_fixed: dict[TypedGraph, Folding] = field(default_factory=dict)

    def placement(self, table: Table) -> Placement:
        typed = self.optimized.typed_for(table) if self.optimized else self._from_file
        predictor = Predictor(typed, table.provider)
        outcome = predictor.outcome(table)
        placement = as_placement(outcome, table, self.version, self._note(table))
        shapes = self._run_shapes if outcome.has_copies_of_unknown_size() else {}
        placement.copies = described_copies(typed, outcome.crossings, placement.cpu_nodes, shapes)
        placement.islands = islands(typed, placement.cpu_nodes, placement.copies)
        placement.by_release = by_release(predictor, self.model.facts)
        placement.cures = list(cures(predictor, table, placement.by_release))
        ailing = outcome.crossings or outcome.partition.fallback
        if ailing and not has_growing_cache(self.model.facts) and (fixed := self._fixed(typed)):
            after = Predictor(fixed.remaining, table.provider).outcome(table)
            placement.cures += cure("fixed-shape", "", outcome, after, table)
        if table.provider == "directml":
            placement.fusion = fusion(outcome.partition, self._fixed(typed))
        return placement

    def _note(self, table: Table) -> str:
        if self.optimized:
            return why_approximate(table, self.version, self.optimized.ort_version)
        return why_unoptimized(table, loads=not (self.model.defects or self.evidence.load_failure))

    def _fixed(self, typed: TypedGraph) -> Folding | None:
        if self.model.facts.free_dimensions and typed not in self._when_fixed:
            self._when_fixed[typed] = Folding(typed, fixed_inputs=True)
        return self._when_fixed.get(typed)

    @cached_property
    def _from_file(self) -> TypedGraph:
        return Folding(TypedGraph(self.model.graph), fixed_inputs=False).remaining

    @cached_property
    def _run_shapes(self) -> RunShapes:
        """Free dimensions cost a second session, which --static does not spend on a large graph."""
        if self.optimized is None:
            return {}
        if not self.model.facts.free_dimensions:
            return self.optimized.inferred_shapes()
        scenarios = self.evidence.measurements.scenarios
        too_slow = self.evidence.options.static and self.model.facts.node_count > _QUICK_NODES
        if scenarios and not too_slow:
            with suppress(WorkerError):  # Shapes that the model refuses are another rule's matter.
                return self.optimized.at_shapes(scenarios[0].shapes).inferred_shapes()
        return {}
