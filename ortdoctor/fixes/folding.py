"""Folds small constant computations, such as the arithmetic on shapes."""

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
        )
    return bool(result.modified)
