"""Expands a model's local functions, as ORT does when it loads the model."""

from collections.abc import Iterable
from graphlib import CycleError, TopologicalSorter

from onnx import ModelProto, NodeProto, inliner

from ortdoctor.model.walk import all_nodes

FunctionId = tuple[str, str, str]


def expanded_node_count(model: ModelProto) -> int | None:
    """The number of nodes once functions are inlined, or None if one calls itself."""
    bodies = {(f.domain, f.name, f.overload): _calls(f.node) for f in model.functions}
    sizes: dict[FunctionId, int] = {}
    try:
        for function in TopologicalSorter(bodies).static_order():
            if function in bodies:
                sizes[function] = sum(sizes.get(call, 1) for call in bodies[function])
    except CycleError:
        return None
    return sum(sizes.get(call, 1) for call in _calls(model.graph.node))


def _calls(nodes: Iterable[NodeProto]) -> list[FunctionId]:
    return [(node.domain, node.op_type, node.overload) for node in all_nodes(nodes)]


def inlined(model: ModelProto) -> ModelProto:
    try:
        result = inliner.inline_local_functions(model)
    except Exception:  # The C++ inliner has no error type of its own. ORT will name the fault.
        return model
    imported = {opset.domain for opset in result.opset_import}
    used = {opset.domain: opset for function in model.functions for opset in function.opset_import}
    result.opset_import.extend(used[domain] for domain in used if domain not in imported)
    return result
