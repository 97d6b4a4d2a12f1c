"""What is known when a model is loaded: the nodes that fold, and those that can be compiled."""

from dataclasses import replace
from functools import cache, cached_property

from ortdoctor.model.graph import Graph, Node, Value
from ortdoctor.model.operator_kinds import DATA_DEPENDENT, NEVER_FOLDED, SHAPE_READERS
from ortdoctor.placement.partition import Partition, TypedGraph, at_positions
from ortdoctor.placement.tables import Kernel, all_rows, operator_key
from ortdoctor.providers.provider import Provider
from ortdoctor.providers.registry import PROVIDERS
from ortdoctor.schema.placement import Fusion

# These read an input on the host that does not decide the output's shape.
_SHAPE_PRESERVING = ("Clip", "CumSum", "Trilu")


class Folding:
    def __init__(self, typed: TypedGraph, *, fixed_inputs: bool) -> None:
        self._typed = typed
        self.static = {"", *(typed.graph.inputs if fixed_inputs else ())}
        """Tensors whose shape is known. The empty name is an omitted input."""
        self.constant = {""}
        self.folded: set[Node] = set()
        self._trace(typed.graph)

    @cached_property
    def remaining(self) -> TypedGraph:
        """The graph with constants in the place of the folded nodes."""
        return TypedGraph(self._without_folded(self._typed.graph, None))

    def _trace(self, graph: Graph) -> None:
        self.constant.update(graph.constants.keys() - graph.inputs)
        self.static.update(graph.constants)
        self.static.update(n for n in graph.inputs if graph.value(n).fixed_shape is not None)
        for node in graph.nodes:
            for body in node.subgraphs.values():
                self._trace(body)
            if self._folds(node):
                self.folded.add(node)
                self.constant.update(node.outputs)
                self.static.update(node.outputs)
            elif self._gives_static_shapes(node) or _has_fixed_shapes(graph, node):
                self.static.update(node.outputs)

    def _folds(self, node: Node) -> bool:
        if node.op_type == "Shape":  # ORT does not do the same for Size.
            return self.static.issuperset(node.inputs)
        return (
            self.constant.issuperset(node.inputs)
            and not node.subgraphs
            and not node.op_type.startswith(NEVER_FOLDED)
        )

    def _gives_static_shapes(self, node: Node) -> bool:
        if node.subgraphs:
            results = (name for body in node.subgraphs.values() for name in body.outputs)
            return node.op_type == "If" and self.static.issuperset(results)
        if not self.static.issuperset(node.inputs) or node.op_type in DATA_DEPENDENT:
            return False
        sizes = _size_inputs(node.domain, node.op_type)
        return not sizes or self.constant.issuperset(at_positions(node.inputs, sizes))

    def _without_folded(self, graph: Graph, parent: Graph | None) -> Graph:
        result = replace(graph, nodes=[], constants=dict(graph.constants), parent=parent)
        for node in graph.nodes:
            if node in self.folded:
                result.constants |= {
                    name: self._value(graph, node, name) for name in node.outputs if name
                }
            elif node.subgraphs:
                bodies = {k: self._without_folded(g, result) for k, g in node.subgraphs.items()}
                result.nodes.append(replace(node, subgraphs=bodies))
            else:
                result.nodes.append(node)
        return result

    def _value(self, graph: Graph, node: Node, name: str) -> Value:
        """Sizes are small, even where inference has not said how small."""
        value = graph.value(name)
        is_size = node.op_type == "Shape" or node in self._typed.shape_nodes
        return Value(value.dtype, ()) if is_size else value


def _has_fixed_shapes(graph: Graph, node: Node) -> bool:
    """Value.fixed_shape for each output, at the speed that a call for every node needs."""
    for name in filter(None, node.outputs):
        shape = graph.value(name).shape
        if shape is None or None in shape or str in map(type, shape):
            return False
    return True


@cache
def _size_inputs(domain: str, op_type: str) -> tuple[int, ...]:
    if op_type in _SHAPE_PRESERVING:
        return ()
    tables = (one.id for one in PROVIDERS.values() if one.host_inputs_set_shapes)
    rows = (row for table in tables for row in all_rows(table, operator_key(domain, op_type)))
    return tuple({position for row in rows for position in row.kernel.host_inputs})


def fusion(provider: Provider, partition: Partition, when_fixed: Folding | None) -> Fusion:
    """`when_fixed` is None for a model without free dimensions."""

    def count(known: Folding) -> int:
        placed = partition.on_gpu.items()
        return sum(
            node in known.folded or _fuses(provider, node, kernel, known) for node, kernel in placed
        )

    now = Folding(partition.typed, fixed_inputs=False)
    return Fusion(len(partition.on_gpu), count(now), count(when_fixed) if when_fixed else None)


def _fuses(provider: Provider, node: Node, kernel: Kernel, known: Folding) -> bool:
    return (
        known.static.issuperset(node.inputs)
        and known.static.issuperset(node.outputs)
        and node.op_type not in provider.never_compiled
        and node.op_type not in SHAPE_READERS
        and (node.op_type not in provider.compiled_with_two_inputs or len(node.inputs) == 2)
        and known.constant.issuperset(at_positions(node.inputs, kernel.host_inputs))
    )
