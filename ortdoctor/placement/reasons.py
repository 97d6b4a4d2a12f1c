"""Why each CPU node is there, and which nodes even the CPU has no kernel for."""

from functools import cache

from ortdoctor.model.graph import Node
from ortdoctor.placement.outcomes import Outcome
from ortdoctor.placement.partition import TypedGraph
from ortdoctor.placement.restore import WIDENED
from ortdoctor.placement.tables import Constraint, Signature, Table, is_function
from ortdoctor.placement.widening import added_casts
from ortdoctor.providers.registry import provider_label
from ortdoctor.schema.placement import CpuNode, Reason
from ortdoctor.words import listed, quoted

SHAPE_ARITHMETIC = "It computes sizes, which ORT keeps on the CPU on purpose."
_FROM_INPUT = "It reads only a model input and sizes, so ORT takes it for shape arithmetic."
_REORDERS = "ORT adds it to put sizes back in order, as the provider has the channels last."
_OPTIMIZED_AWAY = ("Identity", "Dropout")


def explained(outcome: Outcome, table: Table) -> list[CpuNode]:
    """In execution order, and then the nodes that ORT adds."""
    partition = outcome.partition
    typed, declined = partition.typed, set(partition.declined)
    refusals = typed.refusals(table.provider)
    found: list[CpuNode] = []
    roots: dict[str, CpuNode] = {}  # For a tensor of real data on the host, the node to blame.
    for node in sorted((*declined, *partition.handed_back), key=typed.positions.__getitem__):
        signature = typed.signatures[node]
        root = next((roots[name] for name in node.inputs if name in roots), None)
        if node not in partition.fallback:
            entry = CpuNode(node.name, node.op_type, "shape-arithmetic", SHAPE_ARITHMETIC)
        elif node not in declined:
            entry = _dragged(node, root)
        elif node in refusals and table.kernel(signature):
            label = provider_label(table.provider)
            detail = f"{label} declines {node.op_type} with {refusals[node]}."
            entry = root = CpuNode(node.name, node.op_type, "attribute", detail)
        else:
            entry = root = CpuNode(node.name, node.op_type, *why_no_kernel(table, signature))
        if root:
            roots.update(dict.fromkeys(filter(None, node.outputs), root))
        entry.position = typed.positions[node]
        found.append(entry)
    added, merged = outcome.reordered
    gone = {node.name for node in merged}
    for_layout = [
        CpuNode(f"{op}#{node.name}", op, "shape-arithmetic", _REORDERS, typed.positions[node])
        for op, node in added
    ]
    casts = _casts(added_casts(partition, table), found)
    return [node for node in found if node.name not in gone] + casts + for_layout


def _dragged(node: Node, root: CpuNode | None) -> CpuNode:
    if root is None:
        return CpuNode(node.name, node.op_type, "dragged", _FROM_INPUT)
    detail = f"It follows {root.op_type} {quoted(root.name)}, which runs on the CPU."
    return CpuNode(node.name, node.op_type, "dragged", detail, dragged_by=root.name)


def _casts(needed: list[tuple[str, Node]], cpu_nodes: list[CpuNode]) -> list[CpuNode]:
    by_name = {node.name: node for node in cpu_nodes}
    return [
        CpuNode(
            WIDENED + tensor,
            "Cast",
            "shape-arithmetic" if by_name[node.name].reason == "shape-arithmetic" else "dragged",
            f"ORT adds it so that the CPU can run {quoted(node.name)} in float32.",
            position=by_name[node.name].position,
            dragged_by=node.name,
        )
        for tensor, node in needed
    ]


@cache
def why_no_kernel(table: Table, signature: Signature) -> tuple[Reason, str]:
    label = "The CPU provider" if table.provider == "cpu" else provider_label(table.provider)
    start = f"{label} has no {signature.op_type} kernel"
    anywhere = [row.kernel for row in table.rows(signature.domain, signature.op_type)]
    if not anywhere:
        return "no-kernel", f"{start}."
    kernels = table.kernels_at_opset(signature) or anywhere
    refused = [[c for c in kernel.constraints if not c.admits(signature)] for kernel in kernels]
    if nearest := min(refused, key=len):
        dtypes = list(dict.fromkeys(c.bound_type(signature) or "" for c in nearest))
        taken = sorted({dtype for some in refused for dtype in _substitutes(some, signature)})
        instead = f" It has one for {listed(taken, len(taken))}." if taken else ""
        return "type", f"{start} for {listed(dtypes)}.{instead}"
    return "opset", f"{start} for opset {signature.opset}."


def _substitutes(refused: list[Constraint], signature: Signature) -> set[str]:
    """The types that one kernel takes in place of the node's, if a single change is enough."""
    if len({constraint.bound_type(signature) for constraint in refused}) > 1:
        return set()
    return set.intersection(*(set(constraint.dtypes.split()) for constraint in refused))


def missing_kernels(typed: TypedGraph, cpu: Table) -> list[CpuNode]:
    lacking = {s for s in typed.distinct if not (cpu.cpu_runs(s) or is_function(s))}
    return [
        CpuNode(node.name, node.op_type, *why_no_kernel(cpu, signature))
        for node, signature in typed.signatures.items()
        if signature in lacking and node.op_type not in _OPTIMIZED_AWAY
    ]
