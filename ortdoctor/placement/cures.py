"""Changes that would keep more of a model on the GPU, each checked by predicting again."""

from collections import Counter
from collections.abc import Iterator

from ortdoctor.model.operator_kinds import FLOAT_COUNTERPARTS
from ortdoctor.model.respellings import rewrite_of, with_respellings
from ortdoctor.placement.outcomes import Outcome, Predictor
from ortdoctor.placement.partition import TypedGraph
from ortdoctor.placement.tables import Signature, Table, all_tables, is_function
from ortdoctor.releases import known_limits, release_of, release_text
from ortdoctor.schema.model import ModelFacts
from ortdoctor.schema.placement import Cure, CureKind, ReleasePlacement

_OLDEST_OPSET = 7
_WELL_SERVED_OPSET = 17
_HEAVY = ("Conv", "MatMul", "Gemm", "Einsum", "Attention", "LSTM", "GRU", "RNN", "Resize")

# Operators with the opset that brought them, and the parts that `fix --opset` writes below it.
_PARTS = {
    "Gelu": (20, ("Erf", "Tanh", "Pow", "Div", "Add", "Mul")),
    "RMSNormalization": (23, ("Pow", "ReduceMean", "Add", "Sqrt", "Div", "Mul")),
    "RotaryEmbedding": (23, ("Mul", "Sub", "Add", "Concat", "Split", "Reshape", "Transpose")),
    "Attention": (23, ("MatMul", "Softmax", "Mul", "Add", "Concat", "Reshape", "Transpose")),
}


def by_release(predictor: Predictor, facts: ModelFacts) -> list[ReleasePlacement]:
    """Each release's table, applied to the graph that the release under review made."""
    rows = []
    for table in all_tables(predictor.provider):
        outcome = predictor.outcome(table)
        loads = accepts(table.version, facts) and not outcome.lacks_cpu_kernel(table)
        counts = (outcome.cpu_count(table), len(outcome.partition.fallback), len(outcome.crossings))
        rows.append(ReleasePlacement(table.version, loads, *counts))
    return rows


def accepts(ort_version: str, facts: ModelFacts) -> bool:
    limits = known_limits(ort_version)
    opsets_fit = all(facts.opsets.get(domain, 0) <= most for domain, most in limits.opsets.items())
    return opsets_fit and facts.ir_version <= limits.ir_version


def cures(predictor: Predictor, table: Table, releases: list[ReleasePlacement]) -> Iterator[Cure]:
    now = predictor.outcome(table)
    if not now.partition.fallback:
        return
    if opset := _best_opset(now, table):
        after = predictor.outcome(table, lambda signature: _at_opset(signature, opset, table))
        yield from cure("opset", str(opset), now, after, table)
    if newer := _best_newer_table(table, releases):
        yield from cure("release", newer.version, now, predictor.outcome(newer), newer)
    yield from cure("float-model", "", now, predictor.outcome(table, _in_float32), table)


def rewrite_cure(predictor: Predictor, table: Table) -> Iterator[Cure]:
    now, graph = predictor.outcome(table), predictor.typed.graph
    nodes = [
        node for node in graph.nodes if node in now.partition.fallback and rewrite_of(node.op_type)
    ]
    if respelt := with_respellings(graph, nodes):
        after = Predictor(TypedGraph(respelt), table.provider, predictor.options).outcome(table)
        ids = ",".join(dict.fromkeys(filter(None, (rewrite_of(node.op_type) for node in nodes))))
        yield from cure("rewrite", ids, now, after, table)


def cure(
    kind: CureKind,
    target: str,
    now: Outcome,
    after: Outcome,
    table: Table,
) -> Iterator[Cure]:
    """Nothing, unless the change leaves less work on the CPU, or as much with fewer copies."""
    before, left = now.partition.fallback, {node.name for node in after.partition.fallback}
    if (len(left), len(after.crossings)) >= (len(before), len(now.crossings)):
        return
    ordered = sorted(before, key=now.partition.typed.positions.__getitem__)
    cured = [node for node in ordered if node.name not in left]
    # More copies pay off only where the heavy arithmetic moves to the GPU.
    if len(after.crossings) <= len(now.crossings) or any(is_heavy(n.op_type) for n in cured):
        names = [node.name for node in cured]
        yield Cure(kind, target, after.cpu_count(table), len(after.crossings), names)


def is_heavy(op_type: str) -> bool:
    return any(word in op_type for word in _HEAVY)


def _best_opset(now: Outcome, table: Table) -> int | None:
    """The opset at which the fewest working nodes lack a kernel; of several, the highest."""
    typed = now.partition.typed
    operators = (typed.signatures[node][:2] for node in now.partition.fallback)
    if not any(table.rows(domain, op_type) or op_type in _PARTS for domain, op_type in operators):
        return None
    working = Counter(s for node, s in typed.signatures.items() if node not in typed.shape_nodes)
    limit = known_limits(release_text(min(table.reviewed, table.release))).opsets["ai.onnx"]
    expressible = (
        opset
        for opset in range(limit, _OLDEST_OPSET - 1, -1)
        if all(_exists_at(opset, signature, table) for signature in typed.distinct)
    )
    without_kernel = {
        opset: sum(
            n
            for s, n in working.items()
            if not table.kernel_or_expansion(_at_opset(s, opset, table))
        )
        for opset in expressible
    }
    return min(without_kernel, key=without_kernel.__getitem__, default=None)


def _exists_at(opset: int, signature: Signature, table: Table) -> bool:
    moved = _at_opset(signature, opset, table)
    if table.cpu_runs(moved) or table.kernel(moved):
        return True
    return is_function(moved) and not table.cpu_runs(signature)


def _at_opset(signature: Signature, opset: int, table: Table) -> Signature:
    """An operator that is spelt out there is as well served as the worst of its parts."""
    if signature.domain:
        return signature
    since, op_types = _PARTS.get(signature.op_type, (0, ()))
    if opset >= since:
        return signature._replace(opset=opset)
    parts = [Signature("", op_type, opset, signature.inputs[:1], ()) for op_type in op_types]
    return next((part for part in parts if not table.kernel(part)), parts[0])


def _best_newer_table(table: Table, releases: list[ReleasePlacement]) -> Table | None:
    """The oldest of the newer releases that leave the fewest working nodes on the CPU."""
    newer = [r for r in releases if r.loads and release_of(r.ort_version) > table.reviewed]
    best = min(newer, key=lambda release: release.fallback_count, default=None)
    return next(
        (t for t in all_tables(table.provider) if best and t.version == best.ort_version), None
    )


def _in_float32(signature: Signature) -> Signature:
    if op_type := FLOAT_COUNTERPARTS.get(signature.op_type):
        return Signature("", op_type, _WELL_SERVED_OPSET, ("float32",), ())
    return signature.in_float32("float64", "int8", "uint8")
