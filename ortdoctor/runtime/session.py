"""An inference session that lives in the worker."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import msgspec
from google.protobuf.message import DecodeError
from onnx import ModelProto

from ortdoctor.model.file import ModelFile
from ortdoctor.model.skeleton import MalformedError, read_skeleton
from ortdoctor.runtime.client import DEFAULT_TIMEOUT_S, Worker, WorkerError
from ortdoctor.runtime.staging import needs_a_file, staged
from ortdoctor.runtime.worker.values import pack, unpack
from ortdoctor.schema.measurement import Failure, OptimizationLevel, SessionConfig
from ortdoctor.schema.providers import ort_name, provider_id

Feeds = Mapping[str, Any]
"""Arrays by input name; a list for a sequence, and a dict for a map. Never changed once made."""

CREATING = "creating the session"
_FEED_SLOTS = 4
NOT_SAVED = Failure("saving the optimized graph", "error", "The temporary folder may be full.")
_READ_WHOLE_BYTES = 8_000_000  # Quicker than picking out the skeleton.


@dataclass(frozen=True)
class InMemory:
    """A skeleton, or a model made from one."""

    proto: ModelProto
    data_folder: Path


Source = Path | InMemory


def skeleton_of(file: ModelFile) -> InMemory:
    return InMemory(file.proto, file.data_folder)


def as_deployed(file: ModelFile) -> Source:
    """The file itself, as the user's program opens it, unless Python cannot spell its names."""
    return skeleton_of(file) if file.names_escaped else file.path


@dataclass(frozen=True)
class Result:
    ms: float
    shapes: dict[str, list[int]]
    byte_counts: dict[str, int]
    values: dict[str, Any]


class Session:
    """Raises WorkerError when ORT fails. `timeout_s` bounds the creation and each single run.

    A session that profiles, or saves its graph to `save_to`, must never be timed.
    """

    def __init__(
        self,
        worker: Worker,
        source: Source,
        config: SessionConfig | None = None,
        seed: int | None = None,
        *,
        timeout_s: float = DEFAULT_TIMEOUT_S,
        profile: bool = False,
        save_to: Path | None = None,
    ) -> None:
        self.worker, self.config, self.timeout_s = worker, config or SessionConfig(), timeout_s
        self._key = worker.next_number()
        self._fed: dict[int, Feeds] = {}
        settings = msgspec.to_builtins(self.config) | {
            "provider": ort_name(self.config.provider),
            "profile_to": profile and str(worker.scratch_path("-profile")),
            "save_to": save_to and str(save_to),
        }
        if isinstance(source, InMemory) and needs_a_file(worker):
            try:
                source = staged(worker, source.proto, source.data_folder)
            except OSError as error:
                raise WorkerError(NOT_SAVED) from error
        place: dict[str, bytes | str | None]
        if isinstance(source, InMemory):
            place = {"model": source.proto.SerializeToString(), "folder": str(source.data_folder)}
        else:
            place = {"model": str(source.absolute()), "folder": None}
        arguments = {"key": self._key, "config": settings, "seed": seed, **place}
        reply = worker.call("sessions.start", stage=CREATING, timeout_s=timeout_s, **arguments)
        self._process = worker.process
        self.load_ms: float = reply["load_ms"]
        self.providers = [provider_id(name) for name in reply["providers"]]
        self.provider_options: dict[str, str] = reply["provider_options"]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None or issubclass(kind, Exception):  # After Ctrl-C, don't wait for a run.
            self.close()

    def close(self) -> None:
        with suppress(WorkerError):
            self._call("close", "closing the session")

    def run(self, feeds: Feeds, *, stage: str = "a run", with_values: bool = False) -> Result:
        reply = self._call("run", stage, slot=self._slot(feeds, stage), with_values=with_values)
        return Result(**reply | {"values": unpack(reply["values"])})

    def outputs(self, feeds: Feeds) -> dict[str, Any]:
        return self.run(feeds, with_values=True).values

    def time(
        self, *feeds: Feeds, seconds: float = 0.0, at_least: int = 1, at_most: int = 100_000
    ) -> list[float]:
        """Each run's milliseconds. Several feeds take turns."""
        stage = "timing"
        slots = [self._slot(one, stage) for one in feeds]
        limits = {"seconds": seconds, "at_least": at_least, "at_most": at_most}
        return list(self._call("repeat", stage, seconds, slots=slots, **limits))

    def run_at_most(self, feeds: Feeds, seconds: float) -> bool:
        """Run once, and return False if the run had to be stopped."""
        stage = "profiling"
        return bool(self._call("run_at_most", stage, feeds=pack(dict(feeds)), seconds=seconds))

    def settle(self) -> None:
        """Wait until no session's threads spin any more."""
        self.worker.call("sessions.settle", stage="timing")

    def end_profiling(self) -> Path:
        return Path(self._call("end_profiling", "writing the profile"))

    def assignment(self) -> list[tuple[str, str, str]] | None:
        """Each node's name, operator and provider, if the session recorded them."""
        found = self._call("assignment", "reading the placement")
        return found and [(name, op_type, provider_id(where)) for name, op_type, where in found]

    def _slot(self, feeds: Feeds, stage: str) -> int:
        """Where the worker holds these feeds. The slots that were used last are kept."""
        slot = next((slot for slot, held in self._fed.items() if held is feeds), None)
        if slot is None:
            slot = len(self._fed) if len(self._fed) < _FEED_SLOTS else next(iter(self._fed))
            self._call("feed", stage, slot=slot, feeds=pack(dict(feeds)))
        self._fed.pop(slot, None)
        self._fed[slot] = feeds
        return slot

    def _call(self, function: str, stage: str, extra_s: float = 0.0, **arguments: Any) -> Any:
        if self._process is not self.worker.process or not self._process.alive:
            raise WorkerError(Failure(stage, "crash", "The runtime's process has ended."))
        timeout_s = self.timeout_s + extra_s
        return self.worker.call(
            f"sessions.{function}", stage=stage, timeout_s=timeout_s, key=self._key, **arguments
        )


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
    except WorkerError as error:
        if error.failure.kind != "error" or not path.exists():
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
