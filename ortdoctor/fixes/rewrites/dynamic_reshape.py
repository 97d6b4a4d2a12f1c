"""Free the batch in a Reshape whose constant still holds the batch that the exporter traced."""

import math

import numpy as np
import onnx_ir as ir

from ortdoctor.comparing.metrics import FLOAT32, largest_difference
from ortdoctor.comparing.variant import Variant
from ortdoctor.edit.editor import Editor, Target
from ortdoctor.edit.queries import (
    constant,
    ints,
    is_op,
    operand,
    rank,
    size,
    sole_consumer,
    stored_tensor,
)
from ortdoctor.fixes.rewrites.applying import rewrite
from ortdoctor.workload.workload import Workload


def _objection_to_batching(result: Variant, workload: Workload) -> str:
    """Empty if two batches run as one give what they give apart."""
    case = workload.resized(workload.cases[0], {})
    first, second = (workload.feeds(case, seed) for seed in (1, 2))
    batches = (d for d in workload.model.facts.free_dimensions if d.role == "batch")
    axes = {axis.input: axis.index for dimension in batches for axis in dimension.axes}
    second = {name: (second if name in axes else first)[name] for name in first}
    both = {
        name: np.concatenate([array, second[name]], axes[name]) if name in axes else array
        for name, array in first.items()
    }
    one, two, actual = result.outputs([first, second, both])
    expected = dict(one)
    for name, array in actual.items():
        sizes = zip(np.shape(array), np.shape(one[name]), strict=False)
        if grown := [axis for axis, (new, old) in enumerate(sizes) if new != old]:
            expected[name] = np.concatenate([one[name], two[name]], grown[0])
    if largest_difference([expected], [actual]) <= FLOAT32.allowed:
        return ""
    return "A larger batch does not give what its parts give."


@rewrite(
    "dynamic-reshape",
    "Free the batch that is baked into Reshape",
    cures="baked-in-dimension",
    further_proof=_objection_to_batching,
)
def free_batch(model: ir.Model, target: Target) -> int:
    editor = Editor(model, target)
    # The tensors after a freed Reshape, whose inferred shapes came from its constant.
    stale: set[ir.Value] = set()
    batch_first: set[ir.Value] = set()
    count = 0
    for node in editor.nodes():
        if is_op(node, "Reshape") and (shape := _freed_shape(node, batch_first)):
            editor.set_constant(node, 1, np.array(shape, np.int64))
            stale.add(node.outputs[0])
            batch_first.add(node.outputs[0])
            count += 1
        elif stale.intersection(node.inputs):
            stale.update(node.outputs)
            batch_first.update(v for v in node.outputs if _keeps_batch_first(v, batch_first))
    for value in stale:
        if not value.is_graph_output():  # A new name also sheds the shape that the file declares.
            value.name, value.shape = editor.new_name(f"{value.name}_dynamic"), None
    return count


def _freed_shape(reshape: ir.Node, batch_first: set[ir.Value]) -> list[int] | None:
    """The shape with a free first size, if each row of the input becomes one row of the output."""
    data, given = operand(reshape, 0), constant(operand(reshape, 1))
    if given is None or given.size < 2 or given[0] <= 0 or not rank(data):
        return None
    if size(data, 0) is not None and data not in batch_first:
        return None
    rest = [int(length) for length in given[1:]]
    row = [size(data, axis) for axis in range(1, rank(data) or 0)]
    if rest == [-1]:
        # Alone this is a sound way to flatten everything, but not before a layer of fixed width.
        width = _width_read_by_layer(reshape.outputs[0])
        rest = [width] if width else rest
    if None in row or min(rest) <= 0 or math.prod(filter(None, row)) != math.prod(rest):
        return None
    return [-1, *rest]


def _width_read_by_layer(value: ir.Value) -> int | None:
    layer = sole_consumer(value, "MatMul", "Gemm")
    weights = stored_tensor(operand(layer, 1)) if layer else None
    if not layer or weights is None or len(weights.shape) != 2:
        return None
    if layer.attributes.get_int("transA"):
        return None
    return weights.shape.numpy()[layer.attributes.get_int("transB", 0)]


def _keeps_batch_first(output: ir.Value, batch_first: set[ir.Value]) -> bool:
    node = output.producer()
    assert node is not None
    if is_op(node, "Shape") or (is_op(node, "Transpose") and ints(node, "perm")[:1] != [0]):
        return False
    return any(
        value in batch_first and size(value, 0) == size(output, 0) and rank(value) == rank(output)
        for value in node.inputs
        if value is not None
    )
