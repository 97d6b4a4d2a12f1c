"""Replaces operators by the bodies with which ONNX defines them."""

from typing import Any

import onnx
import onnx_ir as ir
from onnx.defs import OpSchema
from onnx_ir.passes.common import InlinePass

from ortdoctor.edit.opset.node_edit import Blocked, NodeEdit, OpsetAdapter

_DOMAIN = "ortdoctor.bodies"


def refuse_masked_scores(edit: NodeEdit) -> None:
    """Attention's body masks with -inf, and ORT's kernel with the lowest float.

    ORT itself runs the body from opset 25 on.
    """
    if not edit.uses_output(3):
        return
    mask = edit.input(3)
    adds_mask = mask is None or (mask.dtype is not None and mask.dtype.is_floating_point())
    fills = edit.attribute("is_causal") or edit.input(6) or not adds_mask
    if fills and edit.attribute("qk_matmul_output_mode") in (1, 2):
        raise Blocked("returns masked scores, which ORT fills otherwise at another opset")


def _scalar_operands(edit: NodeEdit) -> None:
    """ORT's Range also takes vectors of one element, and its body does not."""
    for position in range(3):
        if (shape := edit.operand(position).shape) is None or len(shape):
            edit.set_input(position, edit.op("Reshape", edit.input(position), edit.constant([])))


BEFORE_BODY: dict[str, OpsetAdapter] = {
    "Attention": refuse_masked_scores,
    "Range": _scalar_operands,
}
"""For operators whose body is not all that ORT's kernel does."""


def inline_bodies(model: ir.Model, nodes: dict[ir.Node, OpSchema]) -> int:
    """Expand those nodes that have a body at the model's opset, and return their number."""
    count = 0
    for node, schema in nodes.items():
        if (body := _body(node, schema, model.opset_imports[""])) is None:
            continue
        count += 1
        body.domain, body.name = _DOMAIN, f"{node.op_type}_{count}"
        model.functions[_DOMAIN, body.name, ""] = _call_instead(node, schema, body)
    if count:
        InlinePass()(model)
    return count


def _call_instead(node: ir.Node, schema: OpSchema, body: onnx.FunctionProto) -> ir.Function:
    """A body lists every optional output, but computes only those that the node has."""
    wanted = {
        name: value for name, value in zip(body.output, node.outputs, strict=False) if value.name
    }
    body.output[:] = wanted
    del body.opset_import[:]
    defaults = (attribute.default_value for attribute in schema.attributes.values())
    attributes = {d.name: ir.serde.deserialize_attribute(d) for d in defaults if d.type}
    # A body that runs a subgraph has its own copy of it.
    attributes.update(
        (name, one) for name, one in node.attributes.items() if one.type != ir.AttributeType.GRAPH
    )
    call = ir.node(
        body.name, node.inputs, attributes, domain=_DOMAIN, num_outputs=len(wanted), name=node.name
    )
    assert node.graph is not None
    ir.convenience.replace_nodes_and_values(
        node.graph, node, [], [call], list(wanted.values()), call.outputs
    )
    node.resize_inputs(0)
    node.graph.remove(node)
    return ir.serde.deserialize_function(body)


def _body(node: ir.Node, schema: OpSchema, opset: int) -> onnx.FunctionProto | None:
    # onnx's stubs lack the members that deal with functions.
    definition: Any = schema
    if versions := [v for v in definition.function_opset_versions if v <= opset]:
        data = definition.get_function_with_opset_version(max(versions))
    elif versions := [
        v for v in definition.context_dependent_function_opset_versions if v <= opset
    ]:
        types = [_type_of(value).SerializeToString() for value in node.inputs]
        call = ir.serde.serialize_node(node).SerializeToString()
        data = definition.get_context_dependent_function_with_opset_version(
            max(versions), call, types
        )
    else:
        return None
    body = onnx.FunctionProto.FromString(data)
    return body if body.node else None


def _type_of(value: ir.Value | None) -> onnx.TypeProto:
    return ir.serde.serialize_value(value).type if value else onnx.TypeProto()
