"""Exposes inner tensors, for outputs that are too saturated to prove anything."""

from collections import deque
from collections.abc import Iterable

from onnx import ModelProto, TensorProto, helper

from ortdoctor.model.convert import to_graph
from ortdoctor.model.shapes import with_shapes
from ortdoctor.model.walk import copy_of
from ortdoctor.runtime.session import InMemory

_TAPS_PER_OUTPUT = 4


def tensors_before(
    outputs: Iterable[str], original: ModelProto, candidate: ModelProto
) -> dict[str, list[str]]:
    """For each output, the nearest float tensors upstream that both models compute."""
    graph = to_graph(with_shapes(original))
    shared = {name for node in candidate.graph.node for name in node.output} - set(graph.outputs)
    found: dict[str, list[str]] = {}
    for output in outputs:
        taps = found[output] = []
        pending, seen = deque([output]), {output}
        while pending and len(taps) < _TAPS_PER_OUTPUT:
            name = pending.popleft()
            node = graph.producers.get(name)
            if node is None or node.op_type == "Shape":
                continue
            if name in shared and (graph.value(name).dtype or "").startswith("float"):
                taps.append(name)
            pending.extend(read for read in node.reads() if read not in seen)
            seen.update(node.reads())
    return found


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
