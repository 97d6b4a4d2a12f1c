"""Makes a float16, bfloat16 or float64 model compute in float32."""

from collections.abc import Collection

import numpy as np
import onnx_ir as ir

from ortdoctor.edit.editor import cast_output
from ortdoctor.edit.plain import drop_weights_from_inputs
from ortdoctor.edit.refusal import Refusal
from ortdoctor.edit.stored_weights import map_tensors
from ortdoctor.fixes.fix import Applied, Draft, Option, named_fix
from ortdoctor.model.graph import Model
from ortdoctor.words import quoted

_FLOAT = ir.DataType.FLOAT
_OTHERS = (ir.DataType.FLOAT16, ir.DataType.BFLOAT16, ir.DataType.DOUBLE)
_ROUNDING = {"float16": 0.02, "bfloat16": 0.1}
_TYPE_ATTRIBUTES = ("to", "dtype", "output_datatype", "output_dtype", "stash_type", "precision")


def _dtypes(model: Model) -> set[str | None]:
    scopes = list(model.graph.graphs())
    return {v.dtype for s in scopes for v in (*s.values.values(), *s.constants.values())}


def _rounding(model: Model) -> float:
    dtypes = _dtypes(model)
    return max((error for dtype, error in _ROUNDING.items() if dtype in dtypes), default=0.0)


def _doubt(model: Model, given_inputs: Collection[str]) -> str:
    needed = {info.name for info in model.facts.inputs if info.dtype in ("float64", "int64")}
    if "float64" not in _dtypes(model) or (given_inputs and needed.issubset(given_inputs)):
        return ""
    return (
        "float32 keeps 7 digits where float64 keeps 16. Ids above 16 million run together, Unix "
        "times move by up to a minute, and values beyond 3e38 become infinite. Made-up inputs "
        "cannot show whether yours are affected: give `--inputs`."
    )


def _values(model: ir.Model) -> set[ir.Value]:
    values = {value for node in model.graph.all_nodes() for value in node.outputs}
    for graph in model.graphs():
        values.update(graph.inputs, graph.initializers.values())
    return values


def _converted(tensor: ir.TensorProtocol) -> ir.TensorProtocol:
    if tensor.dtype not in _OTHERS:
        return tensor

    def convert() -> ir.TensorProtocol:
        data = tensor.numpy()
        if tensor.dtype == ir.DataType.DOUBLE:  # A mask's "lowest float" must not become infinite.
            limit = float(np.finfo(np.float32).max)
            data = np.where(np.isfinite(data), np.clip(data, -limit, limit), data)
        return ir.tensor(data.astype(np.float32))

    return ir.LazyTensor(convert, _FLOAT, ir.Shape(tensor.shape.numpy()), name=tensor.name)


def _cast_input(graph: ir.Graph, value: ir.Value) -> None:
    readers = value.uses()
    cast = ir.node("Cast", [value], {"to": _FLOAT})
    cast.outputs[0].dtype = _FLOAT
    if len(graph):
        graph.insert_before(graph[0], cast)
    for node, position in readers:
        node.replace_input_with(position, cast.outputs[0])


def _drop_idle_casts(model: ir.Model) -> None:
    for node in list(model.graph.all_nodes()):
        if node.op_type != "Cast" or node.graph is None or (source := node.inputs[0]) is None:
            continue
        idle = source.dtype == _FLOAT == node.attributes["to"].value
        if idle and not node.outputs[0].is_graph_output():
            node.outputs[0].replace_all_uses_with(source)
            node.graph.remove(node, safe=True)


@named_fix(
    "float32",
    "Compute in float32",
    option=Option("float32", "compute in float32, not in float16 or float64"),
    rounding=_rounding,
    changes_precision=True,
    doubt=_doubt,
)
def to_float32(draft: Draft) -> Applied:
    """The inputs and outputs keep their types."""
    model = draft.edit()
    graph = model.graph
    drop_weights_from_inputs(model)
    inputs = [value for value in graph.inputs if value.dtype in _OTHERS]
    outputs = {value: value.dtype for value in graph.outputs if value.dtype in _OTHERS}
    for value in (*inputs, *outputs):
        if not isinstance(value.type, ir.TensorType):
            raise Refusal(
                f"{quoted(value.name or '')} is not a plain tensor, so it cannot be cast."
            )

    changed = [value for value in _values(model) if value.dtype in _OTHERS and value not in inputs]
    for value in changed:
        value.dtype = _FLOAT
    defaults = {value: value.const_value for value in inputs}
    map_tensors(model, _converted)
    for node in graph.all_nodes():
        for name in _TYPE_ATTRIBUTES:
            attribute = node.attributes.get(name)
            if attribute and attribute.type == ir.AttributeType.INT and attribute.value in _OTHERS:
                node.attributes[name] = ir.AttrInt64(name, _FLOAT)
    for value in inputs:
        value.const_value = defaults[value]
        _cast_input(graph, value)
    for value, dtype in outputs.items():
        if value not in inputs:
            cast_output(graph, value, dtype or _FLOAT)
    _drop_idle_casts(model)
    return Applied(len(changed), note="" if changed else "It already does.")
