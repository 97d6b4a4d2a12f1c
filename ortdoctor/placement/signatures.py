"""The types at each node, including those that ONNX's own inference does not know."""

from functools import cache

from onnx import TensorProto, helper

from ortdoctor.model.convert import typed_value
from ortdoctor.model.graph import Graph, Node, Value
from ortdoctor.placement.tables import TYPICAL_PROVIDER, Signature, all_rows, operator_key


def signatures_of(graph: Graph) -> dict[Node, Signature]:
    """Also fills in the graph's unknown types, as far as they follow from known ones."""
    signatures: dict[Node, Signature] = {}
    _add_signatures(graph, signatures)
    return signatures


def _add_signatures(graph: Graph, signatures: dict[Node, Signature]) -> None:
    dtypes = {name: value.dtype for name, value in (graph.values | graph.constants).items()}
    if graph.parent:
        dtypes |= {name: graph.parent.value(name).dtype for name in graph.captured}
    for node in graph.nodes:
        for body in node.subgraphs.values():
            _add_signatures(body, signatures)
        inputs, outputs = tuple(map(dtypes.get, node.inputs)), tuple(map(dtypes.get, node.outputs))
        opset = graph.opsets.get(node.domain, 1)
        signature = Signature(node.domain, node.op_type, opset, inputs, outputs)
        if None in outputs:
            signature = signature._replace(outputs=_output_types(node, signature))
            for name, dtype in zip(node.outputs, signature.outputs, strict=True):
                if name:
                    dtypes[name] = dtype
                    graph.values[name] = Value(dtype, graph.value(name).shape)
        signatures[node] = signature


def _output_types(node: Node, signature: Signature) -> tuple[str | None, ...]:
    return tuple(
        known or (_output_type(node, signature, position) if name else None)
        for position, (name, known) in enumerate(zip(node.outputs, signature.outputs, strict=True))
    )


def _output_type(node: Node, signature: Signature, position: int) -> str | None:
    for body in node.subgraphs.values():
        # A body's last outputs are the node's.
        at = len(body.outputs) - len(node.outputs) + position
        return body.value(body.outputs[at]).dtype if at >= 0 and not node.domain else None
    named = node.attributes.get("to", node.attributes.get("dtype", -1))
    if named in TensorProto.DataType.values() and node.op_type != "SequenceEmpty":
        return typed_value(helper.make_tensor_type_proto(named, None)).dtype
    if node.op_type == "ConstantOfShape":
        value = node.attributes.get("value")
        return value.dtype if isinstance(value, Value) else "float32"
    return _type_by_kernels(signature, 0 if node.op_type == "Split" else position)


@cache
def _type_by_kernels(signature: Signature, position: int) -> str | None:
    """The type that the output shares with an input, or the only one that any kernel gives it."""
    key, allowed = operator_key(signature.domain, signature.op_type), set()
    for row in (*all_rows("cpu", key), *all_rows(TYPICAL_PROVIDER, key)):
        for constraint in row.kernel.constraints:
            if position in constraint.outputs and row.serves_opset(signature.opset):
                if shared := constraint.bound_type(signature):
                    return shared
                if row.kernel.admits(signature):
                    allowed.update(constraint.dtypes.split())
    return allowed.pop() if len(allowed) == 1 else None
