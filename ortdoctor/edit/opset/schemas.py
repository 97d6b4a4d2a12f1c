"""What ONNX's own definitions say about an operator at an opset."""

from functools import cache

import onnx
import onnx_ir as ir
from onnx.defs import OpSchema

from ortdoctor.edit.opset.node_edit import Blocked

_OPTION = OpSchema.FormalParameterOption


@cache
def schema_at(op_type: str, opset: int, domain: str = "") -> OpSchema | None:
    try:
        return onnx.defs.get_schema(op_type, opset, domain)
    except onnx.defs.SchemaError:
        return None


def drop_new_defaults(node: ir.Node, newer: OpSchema, older: OpSchema) -> None:
    """Remove the attributes that `older` lacks and that are at their defaults."""
    for name in node.attributes.keys() & newer.attributes.keys() - older.attributes.keys():
        value, default = node.attributes[name].value, newer.attributes[name].default_value
        if name == "dilations":  # Its default has no stated value, as it depends on the rank.
            is_default = set(value) == {1}
        else:
            is_default = (
                bool(default.type) and value == ir.serde.deserialize_attribute(default).value
            )
        if is_default:
            del node.attributes[name]


def check_node(node: ir.Node, opset: int) -> None:
    """Raise Blocked unless the node is valid at this opset."""
    schema = schema_at(node.op_type, opset, node.domain)
    if schema is None:
        raise Blocked(f"does not exist at opset {opset}")
    for name in node.attributes.keys() - schema.attributes.keys():
        raise Blocked(f"sets `{name}`, which opset {opset} lacks")
    allowed = {rule.type_param_str: rule.allowed_type_strs for rule in schema.type_constraints}
    for role, values, formals in (
        ("input", node.inputs, schema.inputs),
        ("output", node.outputs, schema.outputs),
    ):
        for position, value in enumerate(values):
            if value is None or not value.name:
                continue
            if position >= len(formals) and formals[-1].option != _OPTION.Variadic:
                raise Blocked(f"uses {role} {position}, which opset {opset} lacks")
            formal = formals[min(position, len(formals) - 1)].type_str
            if isinstance(value.type, ir.TensorType):
                dtype = value.type.dtype.name.lower()
                if f"tensor({dtype})" not in allowed.get(formal, [formal]):
                    raise Blocked(f"has an {role} of type {dtype}, which opset {opset} refuses")
