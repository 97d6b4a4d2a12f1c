"""Changes of a few ulps, to find out how far rounding alone can move a model's outputs.

Whole numbers are left as they are, since they are often sizes, switches or masks.
"""

import math
from typing import Any

import numpy as np
from onnx import TensorProto, numpy_helper

from ortdoctor.fixes.saving import embed
from ortdoctor.model.walk import all_tensors, copy_of
from ortdoctor.runtime.session import Feeds, InMemory

_VECTOR_SIZES = range(16, 20_000)
_ULPS = 4


def nudged_inputs(feeds: Feeds) -> Feeds:
    return {name: _nudged(value, 1) if _is_float(value) else value for name, value in feeds.items()}


def nudged_vectors(source: InMemory) -> InMemory:
    """Moves the biases and gains, which reaches a model whose inputs are integers."""
    proto = copy_of(source.proto)
    for tensor in all_tensors(proto):
        is_vector = math.prod(tensor.dims) == max(tensor.dims, default=0) in _VECTOR_SIZES
        if is_vector and tensor.data_type == TensorProto.FLOAT:
            embed(tensor, source.data_folder)
            data = _nudged(numpy_helper.to_array(tensor), _ULPS)
            tensor.CopyFrom(numpy_helper.from_array(data, tensor.name))
    return InMemory(proto, source.data_folder)


def _is_float(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind == "f"


def _nudged(array: Any, ulps: int) -> Any:
    signs = np.random.default_rng(0).choice([-ulps, ulps], array.shape).astype(array.dtype)
    with np.errstate(all="ignore"):  # Infinities count as whole numbers.
        return np.where(array == np.round(array), array, array + signs * np.spacing(array))
