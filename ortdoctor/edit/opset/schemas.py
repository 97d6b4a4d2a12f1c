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
    for name, attribute in schema.attributes.items():
        if attribute.required and name not in node.attributes:
            raise Blocked(f"has no `{name}`, which opset {opset} requires")
    if len(node.inputs) < schema.min_input:
        raise Blocked(f"has fewer inputs than opset {opset} requires")
    _check_values(node, schema, opset)


def _check_values(node: ir.Node, schema: OpSchema, opset: int) -> None:
    allowed = {rule.type_param_str: rule.allowed_type_strs for rule in schema.type_constraints}
    bound: dict[str, str] = {}
    for role, values, formals in (
        ("input", node.inputs, schema.inputs),
        ("output", node.outputs, schema.outputs),
    ):
        for position, value in enumerate(values):
            if value is None or not value.name:
                continue
            if position >= len(formals) and formals[-1].option != _OPTION.Variadic:
                raise Blocked(f"uses {role} {position}, which opset {opset} lacks")
            if value.type is None or value.dtype == ir.DataType.UNDEFINED:
                continue
            formal, spelt = formals[min(position, len(formals) - 1)], _spelling(value.type)
            if spelt not in allowed.get(formal.type_str, [formal.type_str]):
                name = _spelling(value.type, tensor="{}")
                raise Blocked(f"has an {role} of type {name}, which opset {opset} refuses")
            if formal.is_homogeneous and bound.setdefault(formal.type_str, spelt) != spelt:
                raise Blocked(f"mixes types, which opset {opset} refuses")


def _spelling(kind: ir.TypeProtocol, tensor: str = "tensor({})") -> str:
    if isinstance(kind, ir.SequenceType | ir.OptionalType):
        container = "seq" if isinstance(kind, ir.SequenceType) else "optional"
        return f"{container}({_spelling(kind.elem_type, tensor)})"
    assert kind.dtype is not None
    return tensor.format(kind.dtype.name.lower())
