"""A placement without cures or costs, for comparing one model with another."""

from collections.abc import Sequence

from ortdoctor.model.convert import to_graph
from ortdoctor.model.shapes import with_shapes
from ortdoctor.placement.exactness import reported_version, why_approximate
from ortdoctor.placement.graphs import OptimizedModel
from ortdoctor.placement.outcomes import Outcome, Predictor
from ortdoctor.placement.reasons import explained
from ortdoctor.placement.restore import Original
from ortdoctor.placement.tables import GPU_PROVIDERS, Table, table_for
from ortdoctor.runtime.client import Worker
from ortdoctor.runtime.session import InMemory
from ortdoctor.schema.placement import Placement


def predict(
    worker: Worker, source: InMemory, providers: Sequence[str], ort_version: str
) -> dict[str, Placement]:
    """For those among GPU_PROVIDERS. Raises WorkerError if the CPU cannot load the model."""
    tables = [table_for(p, ort_version) for p in providers if p in GPU_PROVIDERS]
    if not tables:
        return {}
    optimized = OptimizedModel(worker, source, Original(to_graph(with_shapes(source.proto))))
    found = {}
    for table in tables:
        outcome = Predictor(optimized.typed_for(table), table.provider).outcome(table)
        note = why_approximate(table, ort_version, optimized.ort_version)
        found[table.provider] = as_placement(outcome, table, ort_version, note)
    return found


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
