"""ORT's partitioner: which nodes a GPU provider takes, and which it hands back to the CPU."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import cached_property

from ortdoctor.model.graph import Graph, Node
from ortdoctor.model.operator_kinds import SHAPE_READERS
from ortdoctor.placement.shape_arithmetic import is_small, shape_nodes
from ortdoctor.placement.signatures import signatures_of
from ortdoctor.placement.tables import Kernel, Signature
from ortdoctor.providers.provider import Provider
from ortdoctor.providers.registry import get_provider

Kernels = dict[Signature, Kernel | None]

_NEVER_HANDED_BACK = ("float16", "bfloat16", "float8", "float4")


class TypedGraph:
    """A graph, with what every prediction on it has in common."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.scopes = list(graph.graphs())
        self.signatures = signatures_of(graph)
        self.distinct = set(self.signatures.values())
        self._refusals: dict[str, dict[Node, str]] = {}

    @cached_property
    def shape_nodes(self) -> set[Node]:
        return shape_nodes(self.graph)

    @cached_property
    def positions(self) -> dict[Node, int]:
        """In execution order, where a body comes just before the node that holds it."""
        return {node: position for position, node in enumerate(self.signatures)}

    def refusals(self, provider: str) -> dict[Node, str]:
        if provider not in self._refusals:
            judge = get_provider(provider)
            found = {node: why for node in self.signatures if (why := _refusal(judge, node))}
            self._refusals[provider] = found
        return self._refusals[provider]


@dataclass
class Partition:
    typed: TypedGraph
    on_gpu: dict[Node, Kernel] = field(default_factory=dict)
    declined: list[Node] = field(default_factory=list)
    handed_back: list[Node] = field(default_factory=list)
    layout_ops: Collection[str] = ()

    @cached_property
    def fallback(self) -> set[Node]:
        """The CPU nodes that do real work. A handed-back If or Shape does none itself."""
        idle = ("If", *SHAPE_READERS)
        working = (node for node in self.handed_back if node.op_type not in idle)
        return {*self.declined, *working} - self.typed.shape_nodes


def partition(
    typed: TypedGraph, provider: str, kernels: Kernels, layout_ops: Collection[str] = ()
) -> Partition:
    """With `layout_ops`, ORT offers the provider a second time what it did not take.

    The sizes that come from its own nodes then start no spread, so it takes most of those back.
    """
    result, judge = Partition(typed, layout_ops=layout_ops), get_provider(provider)
    for scope in typed.scopes:
        first = Partition(typed, result.on_gpu)
        _offer(scope, scope.nodes, first, kernels, judge)
        if layout_ops and any(node in first.on_gpu for node in scope.nodes):
            left = [node for node in scope.nodes if node not in first.on_gpu]
            _offer(scope, left, result, kernels, judge)
        else:
            result.declined += first.declined
            result.handed_back += first.handed_back
    return result


def _offer(
    scope: Graph, nodes: list[Node], result: Partition, kernels: Kernels, provider: Provider
) -> None:
    refusals = result.typed.refusals(provider.id)
    on_host: set[str] = set()
    fed = set(scope.inputs) - scope.constants.keys()
    fed.update([""] if provider.hands_back_with_omitted_inputs else [])
    for node in nodes:
        signature = result.typed.signatures[node]
        kernel = None if node in refusals else kernels[signature]
        reached = not on_host.isdisjoint(node.reads() if node.subgraphs else node.inputs)
        if kernel is None:
            result.declined.append(node)
        elif reached and all(_host_ready(scope, node, signature, kernel, on_host, fed)):
            result.handed_back.append(node)
        else:
            result.on_gpu[node] = kernel
            if kernel.host_outputs:
                on_host.update(at_positions(node.outputs, kernel.host_outputs))
            continue
        # Only shapes start the spread: a CPU node that they do not reach drags nothing.
        if reached:
            on_host.update(filter(None, node.outputs))


def _host_ready(
    scope: Graph, node: Node, signature: Signature, kernel: Kernel, on_host: set[str], fed: set[str]
) -> Iterator[bool]:
    """For each input, whether it lets ORT hand the node back."""
    for position, (name, dtype) in enumerate(zip(node.inputs, signature.inputs, strict=True)):
        if dtype and dtype.startswith(_NEVER_HANDED_BACK):
            yield False
        elif name in on_host:
            yield position not in kernel.host_inputs
        else:
            yield name in fed or ((value := scope.constant(name)) is not None and is_small(value))


def at_positions(names: tuple[str, ...], positions: tuple[int, ...]) -> list[str]:
    return [names[at] for at in positions if at < len(names) and names[at]]


def _refusal(provider: Provider, node: Node) -> str | None:
    try:
        return next(provider.refusals(node), None)
    except (TypeError, AttributeError):  # An attribute of the wrong type: ORT will not load it.
        return None
