"""A float16 model in float32, and the same with its results rounded as a GPU stores them."""

from collections.abc import Collection

from onnx import GraphProto, NodeProto, TensorProto, helper

from ortdoctor.model.graph import Graph
from ortdoctor.model.skeleton import Skeleton
from ortdoctor.model.walk import all_graphs, all_nodes, copy_of

_SUFFIX = ":float16"
# Their type comes from an attribute that holds data, and not from their inputs.
_WITH_OWN_TYPE = ("Constant", "ConstantOfShape")
_TYPE_ATTRIBUTES = ("to", "dtype", "output_dtype")


def float16_results(graph: Graph) -> set[str]:
    """The tensors that nodes compute in float16, as far as types can be inferred."""
    return {
        name
        for scope, node in graph.walk()
        for name in node.outputs
        if scope.value(name).dtype == "float16" and not node.subgraphs
    }


def in_float32(source: Skeleton, rounded: Collection[str] = ()) -> Skeleton:
    """It takes the same inputs. The `rounded` tensors pass through float16."""
    proto = copy_of(source.proto)
    for graph in reversed(all_graphs(proto.graph)):
        _widen(graph, rounded, is_main=graph is proto.graph)
    return Skeleton(proto, source.data_folder)


def _widen(graph: GraphProto, rounded: Collection[str], *, is_main: bool) -> None:
    nodes = []
    weights = {t.name for t in graph.initializer if t.data_type == TensorProto.FLOAT16}
    for tensor in graph.initializer:
        if tensor.name in weights:
            nodes.append(_cast(tensor.name + _SUFFIX, tensor.name, TensorProto.FLOAT))
            tensor.name += _SUFFIX
    del graph.value_info[:]
    fed = []
    for info in graph.input:
        if info.name in weights:
            info.name += _SUFFIX
        elif is_main and info.type.tensor_type.elem_type == TensorProto.FLOAT16:
            fed.append(info.name)
            nodes.append(_cast(info.name, info.name + ":float32", TensorProto.FLOAT))
    for info in graph.output if is_main else (*graph.input, *graph.output):
        if info.type.tensor_type.elem_type == TensorProto.FLOAT16 and info.name not in fed:
            info.type.tensor_type.elem_type = TensorProto.FLOAT
    for node in all_nodes(graph.node) if fed else ():
        node.input[:] = [name + ":float32" if name in fed else name for name in node.input]
    for node in graph.node:
        nodes += [node, *_after(node, rounded)]
    widened = GraphProto(node=nodes)
    del graph.node[:]
    graph.node.extend(widened.node)


def _after(node: NodeProto, rounded: Collection[str]) -> list[NodeProto]:
    """Changes the node, and gives those that must follow it."""
    for attribute in node.attribute:
        if attribute.name in _TYPE_ATTRIBUTES and attribute.i == TensorProto.FLOAT16:
            attribute.i = TensorProto.FLOAT
    added = []
    for index, name in enumerate(node.output):
        if node.op_type in _WITH_OWN_TYPE:
            if any(a.t.data_type == TensorProto.FLOAT16 for a in node.attribute):
                node.output[index] = name + _SUFFIX
                added.append(_cast(name + _SUFFIX, name, TensorProto.FLOAT))
        elif name in rounded:
            node.output[index] = f"{name}:exact"
            added.append(_cast(f"{name}:exact", name + _SUFFIX, TensorProto.FLOAT16))
            added.append(_cast(name + _SUFFIX, name, TensorProto.FLOAT))
    return added


def _cast(source: str, target: str, to: int) -> NodeProto:
    return helper.make_node("Cast", [source], [target], f"{target}:cast", to=to)
