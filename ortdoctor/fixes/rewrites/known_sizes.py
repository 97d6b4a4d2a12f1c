"""Write in the fixed sizes that keep work on weights from being done once, at loading.

ORT folds a Shape only if all of it is fixed, so a free batch keeps alive whatever reads a width.
"""

import numpy as np
import onnx_ir as ir

from ortdoctor.edit.editor import Editor, Target
from ortdoctor.edit.queries import (
    Array,
    constant,
    is_op,
    operand,
    produced_by,
    rank,
    size,
    stored_tensor,
)
from ortdoctor.fixes.rewrites.applying import rewrite
from ortdoctor.model.randomness import RANDOM

_FEWEST_WEIGHTS = 4096


@rewrite("known-sizes", "Write in the fixed sizes that keep constant work alive")
def write_sizes(model: ir.Model, target: Target) -> int:
    editor = Editor(model, target)
    known: dict[ir.Node, Array] = {}
    behind: dict[ir.Value, frozenset[ir.Node]] = {}
    """For each tensor that would become constant, the reads of sizes that it waits for."""
    heavy: set[ir.Value] = set()
    needed: set[ir.Node] = set()
    for node in editor.nodes():
        inputs = [value for value in node.inputs if value]
        computed = [value for value in inputs if stored_tensor(value) is None]
        has_body = any(one.type == ir.AttributeType.GRAPH for one in node.attributes.values())
        if node.op_type in RANDOM or has_body:
            continue
        if all(value in behind for value in computed):
            reads = frozenset[ir.Node]().union(*(behind[value] for value in computed))
            behind |= dict.fromkeys(node.outputs, reads)
            if any(value in heavy or _is_large(value) for value in inputs):
                heavy.update(node.outputs)
                needed |= reads
        elif (sizes := _fixed_sizes(node)) is not None:
            known[node], behind[node.outputs[0]] = sizes, frozenset([node])
    for node in (node for node in known if node in needed):
        editor.replacing(node.outputs[0]).commit(known[node])
    return editor.change_count


def _is_large(value: ir.Value) -> bool:
    tensor = stored_tensor(value)
    return tensor is not None and tensor.size >= _FEWEST_WEIGHTS


def _fixed_sizes(node: ir.Node) -> Array | None:
    """The result of a Shape, or of a Gather or Slice of one, if that is the same on every input."""
    is_part = is_op(node, "Gather", "Slice")
    shape = produced_by(operand(node, 0), "Shape") if is_part else node
    if shape is None or not is_op(shape, "Shape"):
        return None
    source, bounds = operand(shape, 0), (shape.attributes.get_int(n) for n in ("start", "end"))
    sizes = np.array([size(source, axis) or -1 for axis in range(rank(source) or 0)], np.int64)
    sizes, given = sizes[slice(*bounds)], [constant(value) for value in node.inputs[1:] if value]
    if len(numbers := [one for one in given if one is not None]) < len(given):
        return None
    if node.op_type == "Gather":
        is_inside = ((-len(sizes) <= numbers[0]) & (numbers[0] < len(sizes))).all()
        sizes = np.asarray(sizes[numbers[0]]) if is_inside else sizes[:0]
    elif node.op_type == "Slice":
        is_plain = all(one.size == 1 for one in numbers) and (
            len(numbers) < 3 or numbers[-1] in (0, 1)
        )
        sizes = sizes[numbers[0].item() : numbers[1].item()] if is_plain else sizes[:0]
    return sizes if sizes.size and sizes.min() > 0 else None
