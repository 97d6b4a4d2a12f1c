"""Undoes what ORT's CPU provider does to a graph after the optimizations that all providers share.

It expands the functions that it has no kernel for, runs float16 nodes in float32, and drops
pairs of casts. A GPU session starts from the graph as it was before that.
"""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

from ortdoctor.model.graph import Graph, Node, Value

WIDENED = "InsertedPrecisionFreeCast_"
_FUNCTION_PART = "_inlfunc_"
_FLOAT16 = 10


class Original:
    """The file's graph, indexed by name across all its subgraphs."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph

    @cached_property
    def values(self) -> dict[str, Value]:
        found: dict[str, Value] = {}
        for scope in self.graph.graphs():
            for name, value in (scope.values | scope.constants).items():
                # Sibling branches can use one name for different tensors.
                if found.setdefault(name, value) is not value and found[name] != value:
                    found[name] = Value(value.dtype if found[name].dtype == value.dtype else None)
        return found

    @cached_property
    def nodes(self) -> dict[str, Node]:
        return {node.name: node for _, node in self.graph.walk()}

    @cached_property
    def producers(self) -> dict[str, Node]:
        return {name: node for node in self.nodes.values() for name in node.outputs}

    def narrowed(self, name: str) -> str:
        """The float16 tensor that a tensor of the CPU session stands for."""
        if not name.startswith(WIDENED) or name in self.values:
            return name
        name = name.removeprefix(WIDENED)
        plain = re.sub(r"_token_\d+$", "", name)
        return plain if name not in self.values and plain in self.values else name


def has_expanded_functions(saved: Graph) -> bool:
    return any(_FUNCTION_PART in name for _, node in saved.walk() for name in node.inputs)


def restored(
    saved: Graph, original: Original, keeps: Callable[[Node], bool], parent: Graph | None = None
) -> Graph:
    """`keeps` says which of the file's function nodes stay whole."""
    graph = Graph(saved.opsets, [], saved.inputs, saved.outputs, saved.constants, parent=parent)
    graph.values = dict(saved.values)
    for node in saved.nodes:
        if node.subgraphs:
            bodies = {k: restored(g, original, keeps, graph) for k, g in node.subgraphs.items()}
            node = replace(node, subgraphs=bodies)
        graph.nodes.append(node)
    if any(name.startswith(WIDENED) for node in saved.nodes for name in node.outputs):
        graph.nodes = _in_float16(graph, original)
    graph.nodes = _with_functions(graph.nodes, original, keeps)
    graph.nodes = _with_dropped_casts(graph, original)
    for name in (*graph.inputs, *(name for node in graph.nodes for name in node.outputs)):
        if (value := original.values.get(name)) and value.dtype:
            graph.values[name] = value
    return graph


def _in_float16(graph: Graph, original: Original) -> list[Node]:
    nodes = []
    for node in graph.nodes:
        inputs = tuple(map(original.narrowed, node.inputs))
        outputs = tuple(map(original.narrowed, node.outputs))
        for name in set(outputs) - set(node.outputs):
            graph.values[name] = Value("float16")
        if not node.name.startswith(WIDENED) or node.name in original.nodes:
            nodes.append(replace(node, inputs=inputs, outputs=outputs))
        elif inputs != outputs:  # It took the place of a Cast to float16.
            cast = original.producers.get(outputs[0], node)
            nodes.append(Node(cast.name, "Cast", "", inputs, outputs, {"to": _FLOAT16}))
    return nodes


def _with_functions(
    nodes: list[Node], original: Original, keeps: Callable[[Node], bool]
) -> list[Node]:
    parts = {name: node for node in nodes for name in node.outputs if _is_part(name, original)}
    if not parts and not any(_is_part(name, original) for node in nodes for name in node.inputs):
        return nodes
    result: list[Node] = []
    restored_outputs: set[str] = set()
    for node in nodes:
        if restored_outputs.intersection(node.outputs):
            continue
        function = original.producers.get(node.outputs[0]) if node.outputs else None
        reads_a_part = any(_is_part(name, original) for name in node.inputs)
        if function and function.name != node.name and reads_a_part:
            if keeps(function):
                inputs = _matched(function.inputs, _outer_inputs(node, parts, original))
                node = replace(function, inputs=inputs)
                restored_outputs.update(filter(None, function.outputs))
            else:
                node = replace(node, name=function.name)
        result.append(node)
    return _without_unread_parts(result, parts) if restored_outputs else result


def _is_part(name: str, original: Original) -> bool:
    return name.startswith(_FUNCTION_PART) and name not in original.values


def _outer_inputs(last: Node, parts: dict[str, Node], original: Original) -> list[str]:
    """What an expanded function reads from outside itself."""
    seen, pending = dict.fromkeys(last.inputs), list(last.inputs)
    while pending:
        if part := parts.get(pending.pop()):
            unseen = [name for name in part.inputs if name not in seen]
            seen |= dict.fromkeys(unseen)
            pending += unseen
    return [name for name in seen if name and not _is_part(name, original)]


def _matched(inputs: tuple[str, ...], found: list[str]) -> tuple[str, ...]:
    """The optimizer renames some inputs, as when it removes an Identity."""
    renamed = iter([name for name in found if name not in inputs] or found[-1:] * len(inputs))
    return tuple(name if not name or name in found else next(renamed, "") for name in inputs)


def _without_unread_parts(nodes: list[Node], parts: dict[str, Node]) -> list[Node]:
    kept: list[Node] = []
    read: set[str] = set()
    for node in reversed(nodes):
        if not all(name in parts and name not in read for name in node.outputs):
            kept.append(node)
            read.update(node.reads())
    return kept[::-1]


def _with_dropped_casts(graph: Graph, original: Original) -> list[Node]:
    """Put a Cast back wherever a node now reads another type than it does in the file."""
    nodes: list[Node] = []
    defined = {name for node in graph.nodes for name in node.outputs}
    put_back: set[str] = set()
    for node in graph.nodes:
        before = original.nodes.get(node.name)
        if before and before.inputs != node.inputs and before.op_type == node.op_type:
            inputs = list(node.inputs)
            for at, (wanted, given) in enumerate(zip(before.inputs, node.inputs, strict=False)):
                cast = _dropped_cast(original, wanted, given)
                if cast and cast.outputs[0] not in defined:
                    inputs[at] = cast.outputs[0]
                    if inputs[at] not in put_back:
                        put_back.add(inputs[at])
                        nodes.append(replace(cast, inputs=(given,)))
            node = replace(node, inputs=tuple(inputs))
        nodes.append(node)
    return nodes


def _dropped_cast(original: Original, wanted: str, given: str) -> Node | None:
    dtypes = {original.values.get(name, Value()).dtype for name in (wanted, given)}
    if dtypes != {"float16", "float32"}:
        return None
    maker = original.producers.get(wanted)
    while maker and maker.op_type == "Identity":
        maker = original.producers.get(maker.input(0))
    return maker if maker and maker.op_type == "Cast" else None
