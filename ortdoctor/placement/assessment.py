"""Predicts placement, with its costs and cures, for the providers under review."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

from onnx import ModelProto

from ortdoctor.model.dimensions import has_growing_cache
from ortdoctor.model.file import ModelFile
from ortdoctor.model.graph import Graph, Model
from ortdoctor.model.modules import module_spans
from ortdoctor.options import Options
from ortdoctor.ort.client import Worker
from ortdoctor.ort.process import WorkerError
from ortdoctor.ort.saved_graphs import optimized_graph
from ortdoctor.ort.session import NOT_SAVED
from ortdoctor.placement.asking import Asking, can_ask
from ortdoctor.placement.cures import by_release, cure, cures, rewrite_cure
from ortdoctor.placement.folding import Folding, fusion
from ortdoctor.placement.islands import RunShapes, described_copies, islands
from ortdoctor.placement.optimized import OptimizedModel
from ortdoctor.placement.outcomes import Predictor
from ortdoctor.placement.partition import TypedGraph
from ortdoctor.placement.predict import (
    as_placement,
    prepared_for,
    why_approximate,
    why_rules_approximate,
    why_unoptimized,
)
from ortdoctor.placement.reasons import missing_kernels
from ortdoctor.placement.restore import Original
from ortdoctor.placement.subgraph_cures import RuleCures
from ortdoctor.placement.subgraphs import split_by_rules
from ortdoctor.placement.tables import Table, table_for
from ortdoctor.providers.provider import FailedLoad, Provider
from ortdoctor.providers.registry import PREDICTED_PROVIDERS, get_provider, provider_label
from ortdoctor.releases import NEWEST_KNOWN, known_limits, release_of
from ortdoctor.schema.base import Shapes
from ortdoctor.schema.measurement import Failure
from ortdoctor.schema.placement import CpuNode, ModuleSpan, Placement

_QUICK_NODES = 2000


def basic_graph(
    file: ModelFile, worker: Worker | None, providers: Sequence[str] = ()
) -> ModelProto | Failure | None:
    """The slow step before `assess_placement`, apart so that other work can overlap it."""
    if worker is None or file.defects:
        return None
    try:
        return optimized_graph(worker, prepared_for(providers, file.skeleton), "basic")
    except WorkerError as error:
        return error.failure


@dataclass
class Assessment:
    """What is known of placement before anything is run."""

    placement: dict[str, Placement] = field(default_factory=dict)
    unpredicted: dict[str, str] = field(default_factory=dict)
    """For each other provider under review, why it has no prediction."""
    optimized: Graph | None = None
    load_failure: Failure | None = None
    missing_kernels: list[CpuNode] = field(default_factory=list)
    failed_loads: dict[str, FailedLoad] = field(default_factory=dict)
    unsized: list[str] = field(default_factory=list)
    """The providers whose review `--static` left without the sizes of a first scenario."""


def assess_placement(
    file: ModelFile,
    model: Model,
    options: Options,
    version: str,
    *,
    worker: Worker | None,
    basic: ModelProto | Failure | None,
    input_shapes: Shapes,
) -> Assessment:
    """`basic` comes from `basic_graph`. The copies are sized at `input_shapes`."""
    found, optimized = Assessment(), None
    if isinstance(basic, Failure):
        found.load_failure = None if basic is NOT_SAVED else basic
    elif worker and basic:
        optimized = OptimizedModel(worker, file.skeleton, Original(model.graph), basic)
        found.optimized = optimized.typed.graph
    loads = not (model.defects or found.load_failure)
    if not (worker and loads):
        found.missing_kernels = missing_kernels(TypedGraph(model.graph), table_for("cpu", version))
    # Free dimensions cost a second session, which --static does not spend on a large graph.
    too_slow = options.static and model.facts.node_count > _QUICK_NODES
    shapes = None if too_slow else input_shapes
    assessor = _Assessor(model, options, version, optimized, loads, shapes)
    for provider in map(get_provider, options.reviewed_providers):
        if provider.address_bytes:
            continue  # It is the CPU provider in another place, with nothing to fall back to.
        if worker and optimized and can_ask(worker, provider):
            _ask(Asking(worker, file.skeleton, model, options, input_shapes), provider, found)
        elif reason := _why_not_predicted(provider.id, model, version, loads=loads):
            found.unpredicted[provider.id] = reason
        elif provider.rule_releases:
            found.placement[provider.id] = assessor.by_rules(provider)
        elif provider.id in PREDICTED_PROVIDERS:
            found.placement[provider.id] = assessor.placement(table_for(provider.id, version))
        if too_slow and model.facts.free_dimensions and provider.rule_releases:
            found.unsized.append(provider.id)
    return found


def _ask(asking: Asking, provider: Provider, found: Assessment) -> None:
    answer = asking.answer(provider, found.optimized)
    if isinstance(answer, Placement):
        found.placement[provider.id] = answer
    elif isinstance(answer, FailedLoad):
        found.failed_loads[provider.id] = answer
        found.unpredicted[provider.id] = f"{provider.label} does not load the model."
    else:
        found.unpredicted[provider.id] = answer


def _why_not_predicted(provider: str, model: Model, version: str, *, loads: bool) -> str:
    if provider == "cpu" or get_provider(provider).rule_releases:
        return ""
    if get_provider(provider).is_asked:
        return get_provider(provider).how_to_ask if loads else "The model does not load."
    if provider not in PREDICTED_PROVIDERS:
        return "There is no kernel table for it. Run ortdoctor where it works, to measure it."
    table, opset = table_for(provider, version), model.facts.opsets.get("ai.onnx", 0)
    limit = known_limits(table.version).opsets["ai.onnx"]
    if opset <= limit:
        return ""
    if table.reviewed > NEWEST_KNOWN and get_provider(provider).last_release is None:
        return f"The newest kernel table, that of ORT {table.version}, ends at opset {limit}."
    return f"ORT {table.version} with {provider_label(provider)} cannot load opset {opset}."


@dataclass
class _Assessor:
    model: Model
    options: Options
    version: str
    optimized: OptimizedModel | None
    loads: bool
    input_shapes: Shapes | None
    _when_fixed: dict[TypedGraph, Folding] = field(default_factory=dict)
    _spans: dict[tuple[str, ...], list[ModuleSpan]] = field(default_factory=dict)

    def placement(self, table: Table) -> Placement:
        typed = self.optimized.typed_for(table) if self.optimized else self._from_file
        given = self.options.provider_options.get(table.provider, {})
        predictor = Predictor(typed, table.provider, given)
        outcome = predictor.outcome(table)
        placement = as_placement(outcome, table, self.version, self._note(table))
        shapes = self._run_shapes if outcome.has_copies_of_unknown_size() else {}
        placement.copies = described_copies(typed, outcome.crossings, placement.cpu_nodes, shapes)
        placement.islands = islands(typed, placement.cpu_nodes, placement.copies)
        if placement.cpu_nodes or placement.copies:
            names = tuple(node.name for node in typed.signatures)
            placement.modules = self._modules(names)
        placement.by_release = by_release(predictor, self.model.facts)
        placement.cures = list(cures(predictor, table, placement.by_release))
        if table.provider in self.options.providers:  # `fix` rewrites only for those.
            placement.cures += rewrite_cure(predictor, table)
        placement.caveat = get_provider(table.provider).caveat(given, self.model.facts.op_counts)
        has_fallback_or_copies = outcome.crossings or outcome.partition.fallback
        if (
            has_fallback_or_copies
            and not has_growing_cache(self.model.facts)
            and (fixed := self._fixed(typed))
        ):
            after = Predictor(fixed.remaining, table.provider, given).outcome(table)
            placement.cures += cure("fixed-shape", "", outcome, after, table)
        if (provider := get_provider(table.provider)).compiles_fixed_shapes:
            placement.fusion = fusion(provider, outcome.partition, self._fixed(typed))
        return placement

    def by_rules(self, provider: Provider) -> Placement:
        graph = self.optimized.shaped if self.optimized else self._from_file.graph
        given, release = (
            self.options.provider_options.get(provider.id, {}),
            release_of(self.version),
        )
        split = split_by_rules(provider, graph, release, given)
        optimizer = self.optimized.ort_version if self.optimized else None
        note = why_rules_approximate(provider, self.version, optimizer)
        placement = split.placement(self.version, note)
        placement.caveat = provider.caveat(given, self.model.facts.op_counts)
        placement.splitters = split.splitters()
        placement.cures = list(RuleCures(split, release, given, self._frozen_graph).all())
        if placement.cpu_nodes:
            placement.modules = self._modules(tuple(node.name for node in graph.nodes))
        return placement

    def _modules(self, names: tuple[str, ...]) -> list[ModuleSpan]:
        if names not in self._spans:
            self._spans[names] = module_spans(names, self.model.modules)
        return self._spans[names]

    def _frozen_graph(self) -> Graph | None:
        can_freeze = self.model.facts.free_dimensions and not has_growing_cache(self.model.facts)
        return self._at_input_shapes.shaped if can_freeze and self._at_input_shapes else None

    def _note(self, table: Table) -> str:
        if self.optimized:
            return why_approximate(table, self.version, self.optimized.ort_version)
        return why_unoptimized(table, loads=self.loads)

    def _fixed(self, typed: TypedGraph) -> Folding | None:
        if self.model.facts.free_dimensions and typed not in self._when_fixed:
            self._when_fixed[typed] = Folding(typed, fixed_inputs=True)
        return self._when_fixed.get(typed)

    @cached_property
    def _from_file(self) -> TypedGraph:
        return Folding(TypedGraph(self.model.graph), fixed_inputs=False).remaining

    @cached_property
    def _run_shapes(self) -> RunShapes:
        if self.optimized is None:
            return {}
        if not self.model.facts.free_dimensions:
            return self.optimized.inferred_shapes()
        return self._at_input_shapes.inferred_shapes() if self._at_input_shapes else {}

    @cached_property
    def _at_input_shapes(self) -> OptimizedModel | None:
        if self.optimized and self.input_shapes is not None:
            with suppress(WorkerError):  # Shapes that the model refuses are another rule's matter.
                return self.optimized.at_shapes(self.input_shapes)
        return None
