"""Runs onnxsim and onnx's reference evaluator in a child process, with a time limit."""

import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from onnx import ModelProto

from ortdoctor.fixes.editable import restore_declarations, with_plain_dimensions
from ortdoctor.fixes.saving import save_model
from ortdoctor.model.file import open_model
from ortdoctor.model.walk import all_graphs
from ortdoctor.runtime.client import Worker
from ortdoctor.runtime.locate import Runtime
from ortdoctor.runtime.session import Feeds, InMemory
from ortdoctor.runtime.worker.values import pack, unpack


def simplify(source: InMemory, scratch: Path, timeout_s: float) -> InMemory:
    """onnxsim's result, with the declarations and metadata of `source`."""
    target = Path(tempfile.mkdtemp(dir=scratch), "simplified.onnx")
    given = InMemory(_with_ranks_only(source.proto), source.data_folder)
    with _own_python() as worker:
        path = worker.scratch_path(".onnx")
        save_model(given, path)
        paths = {"source": str(path), "target": str(target)}
        worker.call("onnx_tools.simplify", stage="running onnxsim", timeout_s=timeout_s, **paths)
    file = open_model(target)
    return InMemory(with_graph_of(source.proto, file.proto), file.data_folder)


def with_graph_of(origin: ModelProto, rewritten: ModelProto) -> ModelProto:
    """Take the graph from another tool's result, and all that describes it from `origin`."""
    result = ModelProto()
    result.CopyFrom(origin)
    for field in ("graph", "opset_import", "functions"):
        result.ClearField(field)
    result.MergeFrom(
        ModelProto(
            ir_version=rewritten.ir_version,
            graph=rewritten.graph,
            opset_import=rewritten.opset_import,
            functions=rewritten.functions,
        )
    )
    result.graph.name, result.graph.doc_string = origin.graph.name, origin.graph.doc_string
    del result.graph.metadata_props[:]
    result.graph.metadata_props.extend(origin.graph.metadata_props)
    restore_declarations(result, origin)
    return result


def evaluate(source: InMemory, cases: Sequence[Feeds], timeout_s: float) -> list[dict[str, Any]]:
    with _own_python() as worker:
        path = worker.scratch_path(".onnx")
        save_model(source, path)
        arguments: dict[str, Any] = {"path": str(path), "cases": [pack(dict(c)) for c in cases]}
        stage = "running onnx's reference evaluator"
        results = worker.call("onnx_tools.evaluate", stage=stage, timeout_s=timeout_s, **arguments)
    return list(unpack(results))


def _own_python() -> Worker:
    return Worker(Runtime(Path(sys.executable), "installed"))


def _with_ranks_only(proto: ModelProto) -> ModelProto:
    """onnxsim trusts declared sizes and misreads -1, yet refuses an output without a shape."""
    result = with_plain_dimensions(proto)
    for graph in all_graphs(result.graph):
        del graph.value_info[:]
    for info, declared in zip(result.graph.output, proto.graph.output, strict=True):
        if info.type.HasField("tensor_type"):
            info.type.tensor_type.shape.SetInParent()
            for _ in declared.type.tensor_type.shape.dim:
                info.type.tensor_type.shape.dim.add()
    return result
