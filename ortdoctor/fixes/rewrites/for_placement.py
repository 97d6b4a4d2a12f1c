"""Rewrites that gain nothing on the CPU, and let a provider take nodes that it declines."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import onnx_ir as ir

from ortdoctor.edit.constant_folding import fold_constants
from ortdoctor.edit.editor import Editor, Replacement, Target
from ortdoctor.edit.plain import PlainView
from ortdoctor.edit.queries import constant, optional_operand
from ortdoctor.fixes.rewrites.applying import rewrite
from ortdoctor.model.graph import Value
from ortdoctor.model.respellings import OPERATOR, PAD, Operand, Part, respelt, rewrite_of


def _respell(rewrite_id: str, model: ir.Model, target: Target) -> int:
    def is_wanted(node: ir.Node) -> bool:
        return rewrite_of(node.op_type) == rewrite_id and target.is_to_move(node)

    if not (wanted := list(filter(is_wanted, model.graph.all_nodes()))):
        return 0
    if any(
        node.op_type == "Pad" and constant(optional_operand(node, 1)) is None for node in wanted
    ):
        fold_constants(model)  # PyTorch computes the `pads` with a dozen nodes.
    editor, view = Editor(model, target), PlainView(model)

    def read(name: str) -> Sequence[Any] | None:
        data = view.read(name) if name else None
        return None if data is None else list(data.ravel().tolist())

    for graph, plain in view.graph.walk():
        if (node := view.nodes[plain]) in wanted:
            plain.attributes["mode"] = node.attributes.get_string("mode")
            if part := respelt(graph, plain, read):
                new = editor.replacing(node.outputs[0])
                new.commit(_built(part, new, dict(zip(plain.inputs, node.inputs, strict=True))))
    return editor.change_count


def _built(part: Operand, new: Replacement, known: dict[Any, Any]) -> Any:
    if isinstance(part, Value):
        return np.array(part.data, part.dtype).reshape(part.fixed_shape or ())
    if isinstance(part, Part) and part not in known:
        inputs = [_built(operand, new, known) for operand in part.inputs]
        known[part] = new.op(part.op_type, *inputs, **part.attributes)
    return known[part]


PAD_AS_SLICES = rewrite(PAD, "Write Pad as Slice and Concat", operators={"Pad"})(
    partial(_respell, PAD)
)
PLAIN_OPERATORS = rewrite(
    OPERATOR,
    "Write operators that the provider lacks with plainer ones",
    operators={"Flatten", "HardSwish", "Mish", "Neg", "Sum"},
)(partial(_respell, OPERATOR))
