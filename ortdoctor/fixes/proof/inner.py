"""Exposes inner tensors, for outputs that are too saturated to prove anything."""

from collections import deque
from collections.abc import Iterable, Iterator

from onnx import ModelProto, TensorProto, helper

from ortdoctor.model.convert import to_graph
from ortdoctor.model.shapes import with_shapes
from ortdoctor.model.walk import copy_of
from ortdoctor.runtime.session import InMemory
from ortdoctor.schema.graph import Graph

_TAPS_PER_OUTPUT = 4


def tensors_before(
    outputs: Iterable[str], original: ModelProto, candidate: ModelProto
) -> dict[str, list[str]]:
    """For each output, the nearest float tensors upstream that both models compute.

    An output that comes from shapes, integers and constants alone is left out: nothing saturates.
    """
    graph = to_graph(with_shapes(original))
    shared = {name for node in candidate.graph.node for name in node.output}
    found = {}
    for output in outputs:
        if floats := list(_floats_before(graph, output)):
            found[output] = [name for name in floats if name in shared][:_TAPS_PER_OUTPUT]
    return found


def _floats_before(graph: Graph, output: str) -> Iterator[str]:
    """The nearest first."""
    pending, seen = deque([output]), {output}
    while pending:
        node = graph.producers.get(pending.popleft())
        for name in node.reads() if node and node.op_type != "Shape" else ():
            if name not in seen and not graph.constant(name):
                seen.add(name)
                pending.append(name)
                if (graph.value(name).dtype or "").startswith("float"):
                    yield name


def with_taps(source: InMemory, names: Iterable[str]) -> InMemory:
    """A model whose only outputs are these tensors, as float32. `tap` gives their names."""
    proto = copy_of(source.proto)
    del proto.graph.output[:]
    for name in dict.fromkeys(names):
        proto.graph.node.append(helper.make_node("Cast", [name], [tap(name)], to=TensorProto.FLOAT))
        proto.graph.output.append(helper.make_tensor_value_info(tap(name), TensorProto.FLOAT, None))
    return InMemory(proto, source.data_folder)


def tap(name: str) -> str:
    return f"{name}:tap"
