"""Runs onnxsim, and keeps the model's own declarations and metadata."""

import itertools
import tempfile
from pathlib import Path

from onnx import ModelProto

from ortdoctor.edit.editable import with_graph_of
from ortdoctor.edit.saving import save_model
from ortdoctor.fixes.fix import Applied, Draft, Option, named_fix
from ortdoctor.model.dimensions import without_declared_shapes
from ortdoctor.model.file import open_model
from ortdoctor.model.skeleton import Skeleton
from ortdoctor.model.walk import all_graphs
from ortdoctor.ort.worker.onnx_tools import simplify


@named_fix("simplify", "Run onnxsim", option=Option("simplify", "run onnxsim"))
def run_onnxsim(draft: Draft) -> Applied:
    source, worker = draft.skeleton, draft.job.worker
    folder = Path(tempfile.mkdtemp(dir=worker.scratch))
    given, result = folder / "given.onnx", folder / "simplified.onnx"
    save_model(Skeleton(_with_ranks_only(source.proto), source.data_folder), given)
    worker.tools().remote(simplify, "running onnxsim", draft.job.timeout_s)(str(given), str(result))
    file = open_model(result)
    draft.skeleton = Skeleton(with_graph_of(source.proto, file.proto), file.data_folder)
    return Applied()


def _with_ranks_only(proto: ModelProto) -> ModelProto:
    """onnxsim trusts declared sizes and misreads -1, yet refuses an output without a shape."""
    names = (f"free_{number}" for number in itertools.count())
    result = without_declared_shapes(proto)
    for info in result.graph.input:
        for dim in info.type.tensor_type.shape.dim:
            if dim.dim_value < 0 or not dim.HasField("dim_value"):
                dim.dim_param = next(names)
    for graph in all_graphs(result.graph):
        del graph.value_info[:]
    for info, declared in zip(result.graph.output, proto.graph.output, strict=True):
        if info.type.HasField("tensor_type"):
            info.type.tensor_type.shape.SetInParent()
            for _ in declared.type.tensor_type.shape.dim:
                info.type.tensor_type.shape.dim.add()
    return result
