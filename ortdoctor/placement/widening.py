"""The Cast nodes that ORT adds so that the CPU can run a float16 node in float32."""

from ortdoctor.model.graph import Graph, Node
from ortdoctor.placement.partition import Partition
from ortdoctor.placement.tables import Table


def added_casts(partition: Partition, table: Table) -> list[tuple[str, Node]]:
    """The tensors that get a Cast, each with the CPU node that needs it."""
    signatures = partition.typed.signatures
    widened = {
        node
        for node in (*partition.declined, *partition.handed_back)
        if "float16" in signatures[node].inputs and not table.cpu.kernel(signatures[node])
    }
    casts: dict[tuple[Graph, str], Node] = {}
    for scope in partition.typed.scopes if widened else ():
        for node in filter(widened.__contains__, scope.nodes):
            entering = (n for n in node.inputs if not _made_in_float32(scope, n, widened))
            leaving = (n for n in node.outputs if not _read_in_float32(scope, n, widened))
            for name in (*entering, *leaving):
                if scope.value(name).dtype == "float16":
                    casts.setdefault((scope, name), node)
    return [(name, node) for (_, name), node in casts.items()]


# A cast and its opposite cancel, whether ORT added the other one or the model has it.


def _made_in_float32(scope: Graph, name: str, widened: set[Node]) -> bool:
    maker = scope.producers.get(name)
    return maker is not None and (maker in widened or _casts(scope, maker, maker.inputs))


def _read_in_float32(scope: Graph, name: str, widened: set[Node]) -> bool:
    return name not in scope.outputs and all(
        reader in widened
        or (_casts(scope, reader, reader.outputs) and reader.outputs[0] not in scope.outputs)
        for reader in scope.consumers.get(name, ())
    )


def _casts(scope: Graph, node: Node, other_side: tuple[str, ...]) -> bool:
    return node.op_type == "Cast" and [scope.value(n).dtype for n in other_side] == ["float32"]
