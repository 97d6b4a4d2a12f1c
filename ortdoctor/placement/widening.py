"""The Cast nodes that ORT adds so that the CPU can run a float16 node in float32."""

from ortdoctor.placement.partition import Partition
from ortdoctor.placement.tables import Table
from ortdoctor.schema.graph import Node


def added_casts(partition: Partition, table: Table) -> dict[str, Node]:
    """The tensors that get a Cast, each with the CPU node that needs it."""
    signatures = partition.typed.signatures
    widened = {
        node
        for node in (*partition.declined, *partition.handed_back)
        if "float16" in signatures[node].inputs and not table.cpu.kernel(signatures[node])
    }
    casts: dict[str, Node] = {}
    for scope in partition.typed.scopes if widened else ():
        for node in filter(widened.__contains__, scope.nodes):
            # Between two such nodes, the casts cancel.
            entering = [n for n in node.inputs if scope.producers.get(n) not in widened]
            leaving = [
                name
                for name in node.outputs
                if name in scope.outputs or not widened.issuperset(scope.consumers.get(name, ()))
            ]
            for name in (*entering, *leaving):
                if scope.value(name).dtype == "float16":
                    casts.setdefault(name, node)
    return casts
