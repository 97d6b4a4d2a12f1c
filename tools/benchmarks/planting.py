"""Plants one seeded fault in a model's main graph, and changes every name in a model."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, helper, numpy_helper

from ortdoctor.model.walk import all_graphs, copy_of

_OTHER_OPERATOR = {
    "Add": "Sub",
    "Sub": "Add",
    "Mul": "Add",
    "Div": "Mul",
    "Relu": "Abs",
    "Sigmoid": "Tanh",
    "Tanh": "Sigmoid",
    "Erf": "Tanh",
    "Sqrt": "Abs",
    "Softmax": "LogSoftmax",
    "ReduceMean": "ReduceMax",
    "ReduceMax": "ReduceMin",
    "MaxPool": "AveragePool",
    "GlobalAveragePool": "GlobalMaxPool",
}
# By operator: an attribute, its default, and the wrong value that is made of it.
_OTHER_ATTRIBUTE: dict[str, tuple[str, object, Callable[..., object]]] = {
    "BatchNormalization": ("epsilon", 1e-5, lambda _: 0.1),
    "LayerNormalization": ("epsilon", 1e-5, lambda _: 0.1),
    "HardSigmoid": ("alpha", 0.2, lambda alpha: alpha * 1.2),
    "LeakyRelu": ("alpha", 0.01, lambda alpha: alpha + 0.1),
    "Gemm": ("alpha", 1.0, lambda alpha: alpha * 1.2),
    "Softmax": ("axis", -1, lambda axis: axis - 1),
    "Conv": ("pads", [0] * 4, lambda pads: [pads[0] + pads[2], pads[1], 0, pads[3]]),
    "Resize": ("mode", b"nearest", lambda mode: "linear" if mode == b"nearest" else "nearest"),
}
_QUANTIZERS = ("QuantizeLinear", "DequantizeLinear")


@dataclass(frozen=True)
class Fault:
    kind: str
    model: ModelProto
    """It may fail to run, or give the same outputs."""
    nodes: list[str]
    """Those that were changed, or that read the scale that was."""


def with_node_names(model: ModelProto) -> ModelProto:
    """Each node of the main graph has a name of its own, as a fault needs."""
    named, seen = copy_of(model), {""}
    for index, node in enumerate(named.graph.node):
        node.name = f"{node.op_type}_at_{index}" if node.name in seen else node.name
        seen.add(node.name)
    return named


def plant(model: ModelProto, kind: str, random: Generator) -> Fault | None:
    """In a copy, at a random node. None if no node can have this kind of fault."""
    faulty = copy_of(model)
    for index in random.permutation(len(faulty.graph.node)):
        if nodes := KINDS[kind](faulty.graph, faulty.graph.node[index], random):
            return Fault(kind, faulty, nodes)
    return None


def _constants(graph: GraphProto) -> dict[str, TensorProto]:
    held = {n.output[0]: n.attribute[0].t for n in graph.node if n.op_type == "Constant"}
    return held | {tensor.name: tensor for tensor in graph.initializer}


def _weight(graph: GraphProto, node: NodeProto, random: Generator) -> list[str]:
    """All of it gets noise, or one slice is lost. Other readers keep the original."""
    constants = _constants(graph)
    for position, name in enumerate(node.input):
        tensor = constants.get(name)
        if tensor and tensor.data_type == TensorProto.FLOAT and np.prod(tensor.dims) > 1:
            weight = numpy_helper.to_array(tensor).copy()
            if random.random() < 0.5:
                weight *= 1 + 0.1 * random.standard_normal(weight.shape, np.float32)
            else:
                weight[random.integers(len(weight))] = 0
            node.input[position] = f"{name}.changed"
            graph.initializer.append(numpy_helper.from_array(weight, node.input[position]))
            return [node.name]
    return []


def _attribute(_: GraphProto, node: NodeProto, __: Generator) -> list[str]:
    if node.op_type not in _OTHER_ATTRIBUTE:
        return []
    key, default, spoil = _OTHER_ATTRIBUTE[node.op_type]
    values = {one.name: helper.get_attribute_value(one) for one in node.attribute}
    old = values.get(key, default)
    if (isinstance(old, list) and len(old) != 4) or spoil(old) == old:
        return []
    del node.attribute[:]
    values[key] = spoil(old)
    node.attribute.extend(helper.make_attribute(name, value) for name, value in values.items())
    return [node.name]


def _operator(_: GraphProto, node: NodeProto, __: Generator) -> list[str]:
    if node.op_type not in _OTHER_OPERATOR:
        return []
    node.op_type = _OTHER_OPERATOR[node.op_type]
    return [node.name]


def _input(graph: GraphProto, node: NodeProto, random: Generator) -> list[str]:
    """Two inputs change places, or one is taken from before the node that makes it."""
    if node.op_type in ("Sub", "Div", "Concat") and len(set(node.input)) > 1:
        node.input.reverse()
        return [node.name]
    if node.op_type not in ("Add", "Mul"):
        return []
    position = int(random.integers(2))
    maker = next((one for one in graph.node if node.input[position] in one.output), None)
    if maker is None or not maker.input:
        return []
    node.input[position] = maker.input[0]
    # If nothing else reads that node, to leave it out is the same fault.
    is_read = any(name in one.input for one in graph.node for name in maker.output)
    return [node.name] if is_read else [node.name, maker.name]


def _scale(graph: GraphProto, node: NodeProto, random: Generator) -> list[str]:
    name = node.input[1] if node.op_type in _QUANTIZERS else ""
    if not (tensor := _constants(graph).get(name)):
        return []
    scale = numpy_helper.to_array(tensor) * np.float32(random.choice([0.25, 4]))
    tensor.CopyFrom(numpy_helper.from_array(np.asarray(scale), tensor.name))
    return [reader.name for reader in graph.node if name in reader.input]


KINDS: dict[str, Callable[[GraphProto, NodeProto, Generator], list[str]]] = {
    "weight": _weight,
    "attribute": _attribute,
    "operator": _operator,
    "input": _input,
    "scale": _scale,
}


def renamed(model: ModelProto, random: Generator) -> ModelProto:
    """Nodes, tensors, inputs and outputs get names that say nothing, not even their order."""
    result = copy_of(model)
    graphs = all_graphs(result.graph)
    old = list(dict.fromkeys(name for graph in graphs for name in _tensor_names(graph)))
    new = {name: f"t{n}" for name, n in zip(old, random.permutation(len(old)), strict=True)}
    new[""] = ""
    for graph in graphs:
        for one in (*graph.input, *graph.output, *graph.initializer):
            one.name = new[one.name]  # type: ignore[attr-defined]
        del graph.value_info[:]
        for node in graph.node:
            node.input[:] = [new[name] for name in node.input]
            node.output[:] = [new[name] for name in node.output]
            node.name = f"n_{next(filter(None, node.output))}"
            del node.metadata_props[:]
    return result


def _tensor_names(graph: GraphProto) -> Iterator[str]:
    yield from (info.name for info in graph.input)
    yield from (tensor.name for tensor in graph.initializer)
    yield from (name for node in graph.node for name in node.output)
