"""Fixes free dimensions, and folds the shape arithmetic that then is constant."""

import onnx_ir as ir
from onnx import ModelProto
from onnx_ir.passes.common import RemoveUnusedNodesPass

from ortdoctor.edit.constant_folding import fold_constants
from ortdoctor.errors import OrtDoctorError
from ortdoctor.fixes.fix import Applied, Draft, Job, Option, named_fix
from ortdoctor.model.dimensions import free_dimensions
from ortdoctor.model.skeleton import Skeleton
from ortdoctor.model.walk import copy_of
from ortdoctor.words import listed_names


def _frozen_shapes(job: Job) -> dict[str, dict[int, int]]:
    """Sizes by input and axis. A named dimension is fixed in every input that has it."""
    proto, asked = job.original.proto, job.workload
    if len(asked.shapes) > 1:
        raise OrtDoctorError("--freeze takes one shape for each input. Give each --shape once.")
    if asked.more_dims:
        raise OrtDoctorError("--freeze takes one size for each dimension. Give each --dim once.")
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


@named_fix(
    "freeze",
    "Fix the input shapes",
    option=Option("freeze", "fix the sizes that --shape and --dim give"),
    check_request=_frozen_shapes,
)
def freeze(draft: Draft) -> Applied:
    shapes, declared = _frozen_shapes(draft.job), copy_of(draft.skeleton.proto)
    for info in declared.graph.input:
        dims = info.type.tensor_type.shape.dim
        for axis, size in sorted(shapes.get(info.name, {}).items()):
            (dims[axis] if axis < len(dims) else dims.add()).dim_value = size
    draft.skeleton = Skeleton(declared, draft.skeleton.data_folder)
    fold_constants(draft.edit())
    RemoveUnusedNodesPass()(draft.edit())
    _declare_outputs(declared, draft.edit())
    return Applied()
