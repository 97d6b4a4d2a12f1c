"""Saves the graph as ONNX Runtime's CPU provider has optimized it."""

import tempfile
from pathlib import Path

from onnx import helper

from ortdoctor.fixes.editable import drop_unused_imports
from ortdoctor.fixes.onnx_tools import with_graph_of
from ortdoctor.model.file import open_model
from ortdoctor.runtime.client import Worker
from ortdoctor.runtime.session import InMemory, Session
from ortdoctor.schema.measurement import OptimizationLevel, SessionConfig
from ortdoctor.schema.providers import ort_name

_TIED_TO_PROVIDER = (
    "A graph saved at level `{level}` is for the CPU provider only. Its fused operators may not "
    "load on CUDA or DirectML."
)
_TIED_TO_PROCESSOR = (
    "A graph saved at level `all` is laid out for this processor. On another CPU it can give "
    "wrong outputs, with no error."
)


def save_optimized(worker: Worker, source: InMemory, level: OptimizationLevel) -> InMemory:
    path = Path(tempfile.mkdtemp(dir=worker.scratch), "optimized.onnx")
    entries = {
        # Without its own weights file, the result would point into the original.
        "session.optimized_model_external_initializers_file_name": "weights",
        "session.disable_prepacking": "1",
    }
    config = SessionConfig(optimization=level, entries=entries)
    Session(worker, source, config, save_to=path).close()
    file = open_model(path)
    proto = with_graph_of(source.proto, file.proto)
    drop_unused_imports(proto)
    saved_by = {
        "ortdoctor.optimization_level": level,
        "ortdoctor.provider": ort_name("cpu"),
        "ortdoctor.ort_version": worker.info.ort_version,
    }
    helper.set_model_props(proto, {p.key: p.value for p in proto.metadata_props} | saved_by)
    return InMemory(proto, file.data_folder)


def portability_warnings(level: OptimizationLevel) -> list[str]:
    if level == "basic":
        return []
    return [_TIED_TO_PROVIDER.format(level=level), *[_TIED_TO_PROCESSOR] * (level == "all")]
