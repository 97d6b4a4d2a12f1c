"""Finds the weights that some files hold more than once."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cache, partial
from pathlib import Path

import numpy as np
from onnx import TensorProto

from ortdoctor.model.external import reference
from ortdoctor.model.file import ModelFile
from ortdoctor.model.walk import all_tensors

_SAMPLED_SIDE = 8


def repeated_bytes(files: Iterable[ModelFile]) -> int:
    """Of the second and later copies. An exporter often stores a tied embedding transposed."""
    alike: dict[object, list[np.ndarray]] = defaultdict(list)
    repeated, whole = 0, cache(partial(np.memmap, mode="r"))
    for file in files:
        places = set()
        for tensor in all_tensors(file.proto):
            place = tuple(reference(tensor).items())
            if place in places or (weight := _mapped(tensor, file, whole)) is None:
                continue
            places.add(place)
            weight = weight.T if len(weight) < weight.shape[1] else weight
            corner = weight[:_SAMPLED_SIDE, :_SAMPLED_SIDE].tobytes()
            earlier = alike[tensor.data_type, weight.shape, corner]
            if any(np.array_equal(weight, other) for other in earlier):
                repeated += weight.nbytes
            else:
                earlier.append(weight)
    return repeated


def _mapped(
    tensor: TensorProto, file: ModelFile, whole: Callable[[Path], np.ndarray]
) -> np.ndarray | None:
    """Its bits as a matrix, still on the disk. None for a small tensor."""
    entries, count = reference(tensor), int(np.prod(tensor.dims))
    length = int(entries.get("length") or 0)
    if not (length and count):
        return None
    width = length // count if length in (count * 2, count * 4, count * 8) else 1
    path, offset = file.data_folder / entries["location"], int(entries.get("offset") or 0)
    flat = whole(path)[offset : offset + length].view(f"u{width}")
    return flat.reshape(tensor.dims[0] if tensor.dims and len(flat) == count else 1, -1)
