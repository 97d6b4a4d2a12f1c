"""Fixes free dimensions, and folds the shape arithmetic that then is constant."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import onnx_ir as ir
from onnx import ModelProto
from onnx_ir.passes.common import RemoveUnusedNodesPass

from ortdoctor.errors import OrtDoctorError
from ortdoctor.fixes.editable import deepen_shapes, to_editable, to_source
from ortdoctor.fixes.folding import fold_constants
from ortdoctor.model.dimensions import free_dimensions
from ortdoctor.model.walk import copy_of
from ortdoctor.runtime.session import Feeds, InMemory
from ortdoctor.schema.options import WorkloadOptions
from ortdoctor.schema.words import listed_names

FrozenShapes = Mapping[str, Mapping[int, int]]
"""Sizes by input and axis."""

_MAX_ROUNDS = 4
_INFERENCE_LIMIT_S = 20


def frozen_shapes(proto: ModelProto, asked: WorkloadOptions) -> FrozenShapes:
    """What `--shape` and `--dim` fix. A named dimension is fixed in every input that has it."""
    if len(asked.shapes) > 1:
        raise OrtDoctorError("--freeze takes one shape for each input. Give each --shape once.")
    given = asked.shapes[0] if asked.shapes else {}
    shapes = {name: dict(enumerate(shape)) for name, shape in given.items()}
    dimensions = free_dimensions(proto)
    for dimension in dimensions:
        sizes = (shapes.get(axis.input, {}).get(axis.index) for axis in dimension.axes)
        size = next((size for size in sizes if size is not None), asked.dims.get(dimension.label))
        for axis in dimension.axes if size is not None else ():
            shapes.setdefault(axis.input, {}).setdefault(axis.index, size or 0)
    if dimensions and not shapes:
        labels = listed_names((dimension.label for dimension in dimensions), 8)
        raise OrtDoctorError(f"--freeze needs sizes. Give --shape, or --dim for any of {labels}.")
    return shapes


def fits(feeds: Feeds, shapes: FrozenShapes) -> bool:
    return all(
        np.shape(feeds[name])[axis : axis + 1] == (size,)
        for name, sizes in shapes.items()
        for axis, size in sizes.items()
    )


def freeze(source: InMemory, shapes: FrozenShapes, scratch: Path) -> InMemory:
    declared = copy_of(source.proto)
    for info in declared.graph.input:
        dims = info.type.tensor_type.shape.dim
        for axis, size in sorted(shapes.get(info.name, {}).items()):
            (dims[axis] if axis < len(dims) else dims.add()).dim_value = size
    origin = InMemory(declared, source.data_folder)
    model = to_editable(origin)
    for _ in range(_MAX_ROUNDS):
        deepen_shapes(model, _INFERENCE_LIMIT_S)
        if not fold_constants(model):
            break
    RemoveUnusedNodesPass()(model)
    _declare_outputs(declared, model)
    return to_source(model, origin, scratch)


def _declare_outputs(declared: ModelProto, model: ir.Model) -> None:
    for info, value in zip(declared.graph.output, model.graph.outputs, strict=True):
        if value.shape is None or not info.type.HasField("tensor_type"):
            continue
        dims = info.type.tensor_type.shape.dim
        if len(dims) != len(value.shape):
            del dims[:]
            for _ in value.shape:
                dims.add()
        for dim, size in zip(dims, value.shape, strict=True):
            if isinstance(size, int):
                dim.dim_value = size
