"""Folds small constant computations, such as the arithmetic on shapes."""

import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import onnx_ir as ir

from ortdoctor.edit.inference import infer_shapes
from ortdoctor.edit.queries import is_op, stored_tensor

_MAX_ELEMENTS = 4096
"""ORT folds larger results when it loads the model, so they need not swell the file."""
_MOST_FOLDING_ROUNDS = 50
_OPSET_OF_ITS_NODES = 18
_UNKNOWN_DOMAIN = "ortdoctor.unknown"


def fold_constants(model: ir.Model) -> None:
    """Fold small constant computations, such as the arithmetic on known sizes."""
    for _ in range(_MOST_FOLDING_ROUNDS):
        if not _fold_once(model):
            break
        _write_constants_as_tensors(model)
        infer_shapes(model)


def _write_constants_as_tensors(model: ir.Model) -> None:
    """onnxscript writes `value_ints` and the like, which opsets before 12 lack."""
    for node in model.graph.all_nodes():
        is_other_form = is_op(node, "Constant") and "value" not in node.attributes
        if is_other_form and (tensor := stored_tensor(node.outputs[0])) is not None:
            node.attributes.clear()
            node.attributes["value"] = ir.AttrTensor("value", tensor)


def _fold_once(model: ir.Model) -> bool:
    from onnxscript import optimizer

    # The warnings are numpy's, on the model's own arithmetic.
    with warnings.catch_warnings(action="ignore"), _with_traps_hidden(model):
        result = optimizer.fold_constants(
            model,
            onnx_shape_inference=False,
            input_size_limit=_MAX_ELEMENTS,
            output_size_limit=_MAX_ELEMENTS,
            should_fold=_is_small_fill,
        )
    return bool(result.modified)


@contextmanager
def _with_traps_hidden(model: ir.Model) -> Iterator[None]:
    """onnxscript takes an input's default for a constant, and any sum of sizes for positive.

    It also spells out sequences with nodes of the newest opset.
    """
    defaults = {value: value.const_value for value in model.graph.inputs if value.is_initializer()}
    is_old = model.opset_imports.get("", 0) < _OPSET_OF_ITS_NODES
    hidden = [
        node
        for node in model.graph.all_nodes()
        if (is_op(node, "Abs") and stored_tensor(node.inputs[0]) is None)
        or (is_old and is_op(node, "SplitToSequence", "ConcatFromSequence"))
    ]
    for value in defaults:
        del model.graph.initializers[value.name or ""]
        value.const_value = None
    for node in hidden:
        node.domain = _UNKNOWN_DOMAIN
    try:
        yield
    finally:
        for node in hidden:
            node.domain = ""
        for value, tensor in defaults.items():
            value.const_value = tensor
            model.graph.register_initializer(value)


def _is_small_fill(node: ir.Node) -> bool | None:
    """onnxscript never folds ConstantOfShape, which exporters use to build pads and shapes."""
    shape = node.outputs[0].shape if node.op_type == "ConstantOfShape" else None
    small = shape is not None and shape.is_static() and math.prod(shape.numpy()) <= _MAX_ELEMENTS
    return small or None
