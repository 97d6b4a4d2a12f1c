"""Joins what the file, the placement and the profile each know of a node."""

from dataclasses import replace

from ortdoctor.checks.evidence import Evidence
from ortdoctor.model.graph import Value
from ortdoctor.schema.placement import NodeRow

_MOST_ROWS = 10_000
_HOTTEST = 100
# ORT's CPU provider fuses these into the next node, so no profile has their outputs.
_KEEP_THE_SHAPE = ("Cast", "DequantizeLinear", "DynamicQuantizeLinear", "QuantizeLinear")


def with_costs(evidence: Evidence) -> Evidence:
    """The evidence, with each placement weighed by the run that was profiled."""
    from ortdoctor.placement.islands import with_measured_costs  # It imports onnx.

    if not (node_ms := evidence.details.node_ms):
        return evidence
    sizes = _tensor_bytes(evidence)
    placement = {
        p: with_measured_costs(one, node_ms, sizes) for p, one in evidence.placement.items()
    }
    return replace(evidence, placement=placement)


def _tensor_bytes(evidence: Evidence) -> dict[str, int]:
    shapes, sizes = dict(evidence.details.shapes), {}
    for scope, node in evidence.optimized.walk() if evidence.optimized else ():
        if node.op_type in _KEEP_THE_SHAPE and node.input(0) in shapes:
            shapes.setdefault(node.outputs[0], shapes[node.input(0)])
        for name in (name for name in node.outputs if name in shapes):
            if (count := Value(scope.value(name).dtype, shapes[name]).byte_count) is not None:
                sizes[name] = count
    return sizes


def node_table(evidence: Evidence) -> list[NodeRow]:
    """The file's nodes, and those that ORT adds."""
    model, times = evidence.model, evidence.details.node_ms
    op_types = {n.name: n.op_type for _, n in model.graph.walk()} if model else {}
    nested = {n.name for scope, n in model.graph.walk() if scope.parent} if model else set()
    placed = {node.name for _, node in evidence.optimized.walk()} if evidence.optimized else None
    on_cpu = [node for placement in evidence.placement.values() for node in placement.cpu_nodes]
    left = {node.name: node.op_type for node in on_cpu}
    removed = op_types.keys() - placed - left.keys() if placed is not None else set()
    for name, op_type in (left | evidence.details.op_types).items():
        op_types.setdefault(name, op_type)
    first = {node.name for node in on_cpu if node.reason != "shape-arithmetic"}
    first.update(sorted(times, key=times.__getitem__)[-_HOTTEST:])
    names = [name for name, op_type in op_types.items() if op_type != "Constant"]
    names.sort(key=lambda name: (name not in first, -times.get(name, 0)))
    return [
        NodeRow(
            name,
            op_types[name],
            "/".join(model.modules.get(name, ())) if model else "",
            round(times[name], 4) if name in times else None,
            name in removed,
            name in nested,
        )
        for name in names[:_MOST_ROWS]
    ]
