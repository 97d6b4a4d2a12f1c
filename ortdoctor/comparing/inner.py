"""Finds inner tensors, and exposes them as outputs."""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping

from onnx import ModelProto, TensorProto, helper

from ortdoctor.model.convert import to_graph
from ortdoctor.model.graph import Graph
from ortdoctor.model.operator_kinds import SHAPE_READERS
from ortdoctor.model.shapes import with_shapes
from ortdoctor.model.skeleton import Skeleton
from ortdoctor.model.walk import copy_of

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
        for name in node.reads() if node and node.op_type not in SHAPE_READERS else ():
            if name not in seen and not graph.constant(name):
                seen.add(name)
                pending.append(name)
                if (graph.value(name).dtype or "").startswith("float"):
                    yield name


def with_taps(source: Skeleton, taps: Mapping[str, str]) -> Skeleton:
    """A model whose only outputs are these tensors as float32, each under its new name."""
    proto = copy_of(source.proto)
    del proto.graph.output[:]
    for name, tap in taps.items():
        proto.graph.node.append(helper.make_node("Cast", [name], [tap], to=TensorProto.FLOAT))
        proto.graph.output.append(helper.make_tensor_value_info(tap, TensorProto.FLOAT, None))
    return Skeleton(proto, source.data_folder)
