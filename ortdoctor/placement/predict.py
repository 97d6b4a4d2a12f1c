"""A placement without cures or costs, for comparing one model with another."""

from ortdoctor.model.convert import to_graph
from ortdoctor.model.shapes import with_shapes
from ortdoctor.placement.exactness import reported_version, why_approximate
from ortdoctor.placement.graphs import OptimizedModel
from ortdoctor.placement.outcomes import Outcome, Predictor
from ortdoctor.placement.reasons import explained
from ortdoctor.placement.restore import Original
from ortdoctor.placement.tables import Table, table_for
from ortdoctor.runtime.client import Worker
from ortdoctor.runtime.session import InMemory
from ortdoctor.schema.placement import Placement


def predict(worker: Worker, source: InMemory, provider: str, ort_version: str) -> Placement:
    """For one of GPU_PROVIDERS. Raises WorkerError if the CPU provider cannot load the model."""
    table = table_for(provider, ort_version)
    optimized = OptimizedModel(worker, source, Original(to_graph(with_shapes(source.proto))))
    outcome = Predictor(optimized.typed_for(table), provider).outcome(table)
    note = why_approximate(table, ort_version, optimized.ort_version)
    return as_placement(outcome, table, ort_version, note)


def as_placement(outcome: Outcome, table: Table, ort_version: str, note: str) -> Placement:
    return Placement(
        ort_version=reported_version(table, ort_version),
        basis="predicted",
        exact=not note,
        memcpy_count=len(outcome.crossings),
        cpu_nodes=explained(outcome.partition, table),
        node_count=len(outcome.partition.typed.signatures),
        note=note,
    )
