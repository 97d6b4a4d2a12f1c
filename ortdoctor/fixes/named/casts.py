"""Adds the casts that an exporter left out, where only one type can be meant."""

import numpy as np
import onnx_ir as ir

from ortdoctor.edit.editor import Editor, cast_output
from ortdoctor.edit.inference import infer_shapes
from ortdoctor.edit.plain import dtype_name
from ortdoctor.edit.queries import operand, stored_tensor
from ortdoctor.fixes.fix import Applied, Draft, named_fix
from ortdoctor.model.operand_types import wrong_types


def _doubt(*_: object) -> str:
    return "The original is not a valid model, so compare the result with the source framework."


@named_fix("missing-casts", "Add the missing casts", is_repair=True, is_certain=True, doubt=_doubt)
def add_casts(draft: Draft) -> Applied | None:
    if draft.job.original_loads:
        return None
    model, before = draft.edit(), draft.job.original.proto
    editor, changed = Editor(model), set[ir.Value]()

    def mend(node: ir.Node) -> None:
        while casts := _casts(node, editor.opset):
            for position, dtype in casts.items():
                kind = ir.DataType.from_numpy(np.dtype(dtype))
                value = operand(node, position)
                cast = editor.replacing(node.outputs[0]).op("Cast", value, to=int(kind))
                cast.dtype, cast.shape = kind, value.shape
                node.replace_input_with(position, cast)
                changed.add(cast)
                editor.change_count += 1
        if changed.intersection(node.inputs):
            for value in node.outputs:
                value.type = None  # It was inferred from the wrong types.
            changed.update(node.outputs)

    infer_shapes(model, mend)
    for value, declared in zip(list(model.graph.outputs), before.graph.output, strict=True):
        wanted = declared.type.tensor_type.elem_type
        if value in changed and wanted and value.dtype not in (None, wanted):
            cast_output(model.graph, value, ir.DataType(wanted))
    return Applied(editor.change_count) if editor.change_count else None


def _casts(node: ir.Node, opset: int) -> dict[int, str]:
    if node.domain or not node.outputs:
        return {}
    dtypes = [
        dtype_name(value.dtype) if value and isinstance(value.type, ir.TensorType) else None
        for value in node.inputs
    ]
    tensors = map(stored_tensor, node.inputs)
    scalars = [at for at, tensor in enumerate(tensors) if tensor is not None and tensor.size == 1]
    found = wrong_types(node.op_type, opset, dtypes, scalars)
    return found.casts if found else {}
