"""The graph that ORT makes of a model, read back from the file that it saves."""

from collections.abc import Mapping
from pathlib import Path

from google.protobuf.message import DecodeError
from onnx import ModelProto

from ortdoctor.model.skeleton import MalformedError, read_skeleton
from ortdoctor.ort.client import DEFAULT_TIMEOUT_S, Worker
from ortdoctor.ort.process import OrtError, WorkerError
from ortdoctor.ort.session import NOT_SAVED, Session, Source
from ortdoctor.schema.measurement import OptimizationLevel, SessionConfig

_READ_WHOLE_BYTES = 8_000_000  # Quicker than picking out the skeleton.


def optimized_graph(
    worker: Worker,
    source: Source,
    level: OptimizationLevel = "basic",
    *,
    dimensions: Mapping[str, int] | None = None,
    timeout_s: float = DEFAULT_TIMEOUT_S,
) -> ModelProto:
    """The graph as ORT's CPU provider optimizes it. Its large tensors must not be read."""
    config = SessionConfig(
        threads=1,
        optimization=level,
        dimensions=dict(dimensions or {}),
        entries={"session.disable_prepacking": "1"},
    )
    path = worker.scratch_path(".onnx")
    try:
        Session(worker, source, config, timeout_s=timeout_s, save_to=path).close()
    except OrtError as error:
        if not path.exists():
            raise
        # ORT words a failed write like a faulty model. Without the write, only that one fails.
        Session(worker, source, config, timeout_s=timeout_s).close()
        raise WorkerError(NOT_SAVED) from error
    return read_saved_graph(path)


def read_saved_graph(path: Path) -> ModelProto:
    """Reads and deletes a graph that ORT saved. Folded weights can make the file large."""
    try:
        size = path.stat().st_size
        with path.open("rb") as file:
            content = file.read() if size < _READ_WHOLE_BYTES else read_skeleton(file, size)
        return ModelProto.FromString(content)
    except (OSError, MalformedError, DecodeError) as error:
        raise WorkerError(NOT_SAVED) from error
    finally:
        path.unlink(missing_ok=True)
