"""Folds small constant computations, such as the arithmetic on shapes."""

import math
import warnings

import onnx_ir as ir

_MAX_ELEMENTS = 4096
"""ORT folds larger results when it loads the model, so they need not swell the file."""


def fold_constants(model: ir.Model) -> bool:
    from onnxscript import optimizer

    with warnings.catch_warnings(action="ignore"):  # From numpy, on the model's own arithmetic.
        result = optimizer.fold_constants(
            model,
            onnx_shape_inference=True,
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
