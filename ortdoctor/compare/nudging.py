"""Tiny changes, to find out how far rounding alone can move a model's outputs.

Whole numbers are left as they are, since they are often sizes, switches or masks.
"""

import math
from typing import Any

import numpy as np
from onnx import TensorProto, numpy_helper

from ortdoctor.compare.metrics import is_float_array
from ortdoctor.edit.saving import embed
from ortdoctor.model.skeleton import Skeleton
from ortdoctor.model.walk import all_tensors, copy_of
from ortdoctor.ort.session import Feeds

_VECTOR_SIZES = range(16, 20_000)
_ULPS = 4


def nudged_inputs(feeds: Feeds, share: float) -> Feeds:
    return {
        name: _nudged(value, 1, share) if is_float_array(value) else value
        for name, value in feeds.items()
    }


def nudged_vectors(source: Skeleton, share: float) -> Skeleton:
    """Moves the biases and gains, which reaches a model whose inputs are integers."""
    proto = copy_of(source.proto)
    for tensor in all_tensors(proto):
        is_vector = math.prod(tensor.dims) == max(tensor.dims, default=0) in _VECTOR_SIZES
        if is_vector and tensor.data_type == TensorProto.FLOAT:
            embed(tensor, source.data_folder)
            data = _nudged(numpy_helper.to_array(tensor), _ULPS, share)
            tensor.CopyFrom(numpy_helper.from_array(data, tensor.name))
    return Skeleton(proto, source.data_folder)


def _nudged(array: Any, ulps: int, share: float) -> Any:
    signs = np.random.default_rng(0).choice([-1, 1], array.shape).astype(array.dtype)
    with np.errstate(all="ignore"):  # Infinities count as whole numbers.
        step = np.maximum(ulps * np.abs(np.spacing(array)), share * np.abs(array))
        return np.where(array == np.round(array), array, array + signs * step).astype(array.dtype)
