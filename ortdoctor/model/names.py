"""Makes a model's names usable: all of them text, and each node's unique."""

import re
from collections import Counter
from collections.abc import Iterator

from google.protobuf.message import Message
from onnx import GraphProto, ModelProto

from ortdoctor.model.graph import Defect
from ortdoctor.model.modules import Levels
from ortdoctor.model.walk import all_nodes
from ortdoctor.words import listed_names

_TORCH_SCOPES = "pkg.torch.onnx.name_scopes"


def decode_names(model: ModelProto, graphs: list[GraphProto]) -> bool:
    """Escape strings that are not UTF-8, which protobuf hands out as bytes. True if any were."""
    if all(isinstance(name, str) for name in _names(model, graphs)):
        return False
    pending: list[Message] = [model]
    while pending:
        message = pending.pop()
        for field, value in message.ListFields():
            if field.type == field.TYPE_MESSAGE:
                pending += [value] if isinstance(value, Message) else value
            elif field.type == field.TYPE_STRING and isinstance(value, str | bytes):
                setattr(message, field.name, as_text(value))
            elif field.type == field.TYPE_STRING:
                value[:] = [as_text(item) for item in value]
    return True


def as_text(value: str | bytes) -> str:
    return value if isinstance(value, str) else value.decode(errors="backslashreplace")


def _names(model: ModelProto, graphs: list[GraphProto]) -> Iterator[str | bytes]:
    yield from (model.producer_name, model.producer_version)
    yield from (opset.domain for opset in model.opset_import)
    yield from (text for entry in model.metadata_props for text in (entry.key, entry.value))
    function_nodes = [node for function in model.functions for node in all_nodes(function.node)]
    for nodes in (function_nodes, *(graph.node for graph in graphs)):
        for node in nodes:
            yield from (node.name, node.op_type, node.domain, *node.input, *node.output)
    for graph in graphs:
        for tensor in graph.initializer:
            yield tensor.name
            yield from (entry.value for entry in tensor.external_data)
        for info in (*graph.input, *graph.output):
            yield info.name
            yield from (dim.dim_param for dim in info.type.tensor_type.shape.dim)


def repeated_node_names(graphs: list[GraphProto]) -> list[Defect]:
    """ORT turns Constant nodes into weights before it looks at names."""
    repeated = [
        name
        for graph in graphs
        for name, count in Counter(n.name for n in graph.node if n.op_type != "Constant").items()
        if name and count > 1
    ]
    if not repeated:
        return []
    return [Defect("graph", f"Several nodes share a name: {listed_names(repeated)}.", repeated)]


def name_nodes(graph: GraphProto) -> None:
    """ORT's logs and profiles know a node only by its name, so each needs one of its own."""
    seen = {""}
    for index, node in enumerate(all_nodes(graph.node)):
        while node.name in seen:
            node.name = f"{node.name or node.op_type}#{index}"
        seen.add(node.name)


def recorded_modules(model: ModelProto) -> dict[str, Levels]:
    """By node name. PyTorch's newer exporter keeps them in the metadata, and not in the names."""
    found = {}
    for node in all_nodes(model.graph.node):
        for entry in node.metadata_props:
            if entry.key == _TORCH_SCOPES:  # Such as "['', 'encoder', 'encoder.0', 'relu']".
                scopes = re.findall(r"'([^']*)'", as_text(entry.value))
                found[node.name] = tuple(re.findall(r"[^.]+(?:\.\d+\b)*", "".join(scopes[-2:-1])))
    return found
