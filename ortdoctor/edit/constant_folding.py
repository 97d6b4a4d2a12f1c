"""Folds small constant computations, such as the arithmetic on shapes."""

import math
import warnings

import onnx_ir as ir

from ortdoctor.edit.inference import infer_shapes
from ortdoctor.edit.queries import is_op, stored_tensor

_MAX_ELEMENTS = 4096
"""ORT folds larger results when it loads the model, so they need not swell the file."""
_MOST_FOLDING_ROUNDS = 50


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

    with warnings.catch_warnings(action="ignore"):  # From numpy, on the model's own arithmetic.
        result = optimizer.fold_constants(
            model,
            onnx_shape_inference=False,
            input_size_limit=_MAX_ELEMENTS,
            output_size_limit=_MAX_ELEMENTS,
            should_fold=_is_small_fill,
        )
    return bool(result.modified)


def _is_small_fill(node: ir.Node) -> bool | None:
    """onnxscript never folds ConstantOfShape, which exporters use to build pads and shapes."""
    shape = node.outputs[0].shape if node.op_type == "ConstantOfShape" else None
    small = shape is not None and shape.is_static() and math.prod(shape.numpy()) <= _MAX_ELEMENTS
    return small or None
