"""Fills in everything about placement for the providers under review."""

from contextlib import suppress
from functools import cached_property

from ortdoctor.model.file import ModelFile
from ortdoctor.placement.cures import by_release, cure, cures
from ortdoctor.placement.exactness import why_approximate
from ortdoctor.placement.folding import folded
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
from ortdoctor.runtime.session import skeleton_of
from ortdoctor.schema.evidence import Evidence
from ortdoctor.schema.finding import NotChecked
from ortdoctor.schema.model import Model
from ortdoctor.schema.placement import Placement
from ortdoctor.schema.providers import provider_label
from ortdoctor.schema.releases import NEWEST_KNOWN, known_limits


def review_placement(evidence: Evidence, file: ModelFile, worker: Worker | None) -> None:
    """Sets optimized or load_failure, missing_kernels, placement and not_checked."""
    assert evidence.model and evidence.limits
    model, version = evidence.model, evidence.limits.ort_version
    optimized, graph_version = None, ""
    if worker and not model.defects:
        try:
            optimized = OptimizedModel(worker, skeleton_of(file), Original(model.graph))
            graph_version = worker.limits.ort_version
            evidence.optimized = optimized.typed.graph
        except WorkerError as error:
            evidence.load_failure = error.failure
    if optimized is None:
        cpu = table_for("cpu", version)
        evidence.missing_kernels = missing_kernels(TypedGraph(model.graph), cpu)

    review = _Review(evidence, model, version, optimized, graph_version)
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


class _Review:
    def __init__(
        self,
        evidence: Evidence,
        model: Model,
        version: str,
        optimized: OptimizedModel | None,
        graph_version: str,
    ) -> None:
        self.evidence, self.model, self.version = evidence, model, version
        self.optimized, self.graph_version = optimized, graph_version

    def placement(self, table: Table) -> Placement:
        typed = self.optimized.typed_for(table) if self.optimized else self._from_file
        predictor = Predictor(typed, table.provider)
        outcome = predictor.outcome(table)
        placement = as_placement(outcome, table, self.version, self._note(table))
        shapes = self._run_shapes if outcome.crossings else {}
        placement.copies = described_copies(typed, outcome.crossings, placement.cpu_nodes, shapes)
        placement.islands = islands(typed, placement.cpu_nodes, placement.copies)
        placement.by_release = by_release(predictor, self.model.facts)
        placement.cures = list(cures(predictor, table, placement.by_release))
        if (outcome.crossings or outcome.partition.fallback) and self._fixed:
            after = Predictor(self._fixed.typed_for(table), table.provider).outcome(table)
            placement.cures += cure("fixed-shape", "", outcome, after, table)
        if table.provider == "directml":
            free = bool(self.model.facts.free_dimensions)
            placement.fusion = fusion(outcome.partition, has_free_dimensions=free)
        return placement

    def _note(self, table: Table) -> str:
        if self.optimized:
            return why_approximate(table, self.version, self.graph_version)
        start = "This is predicted from the file's own graph, without ORT's optimizations, because"
        if self.model.defects or self.evidence.load_failure:
            return f"{start} the CPU provider cannot load the model."
        return f"{start} no runtime ran. `--ort {table.version}` installs one and makes it exact."

    @cached_property
    def _from_file(self) -> TypedGraph:
        return TypedGraph(folded(self.model.graph))

    @cached_property
    def _fixed(self) -> OptimizedModel | None:
        """At the first scenario's shapes. It costs a second session."""
        scenarios = self.evidence.measurements.scenarios
        if self.optimized and self.model.facts.free_dimensions and scenarios:
            with suppress(WorkerError):  # Shapes that the model refuses are another rule's matter.
                return self.optimized.at_shapes(scenarios[0].shapes)
        return None

    @cached_property
    def _run_shapes(self) -> RunShapes:
        source = self._fixed or self.optimized
        return source.fixed_shapes() if source else {}
