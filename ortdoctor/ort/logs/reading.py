"""From a file of either kind to the sessions that it records."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from ortdoctor.errors import OrtDoctorError
from ortdoctor.ort.logs.cleaning import log_blocks
from ortdoctor.ort.logs.profiles import ProfileReader
from ortdoctor.ort.logs.record import SessionRecord
from ortdoctor.ort.logs.sessions import read_log
from ortdoctor.text import described, read_blocks

_NOT_TEXT = {
    b"\x1f\x8b": "is a gzip archive. Unpack it first.",
    b"PK\x03\x04": "is a zip archive. Unpack it first.",
    b"7z\xbc\xaf": "is a 7z archive. Unpack it first.",
    b"\x89PNG": "is a picture. Ask for the log as text.",
    b"\xff\xd8\xff": "is a picture. Ask for the log as text.",
    b"\x08": "looks like an ONNX model. Pass it with --model, or run `ortdoctor check` on it.",
}
_LARGEST_FILE_BYTES = 1_000_000_000
_START_CHARACTERS = 200_000
_IF_TOO_LARGE = "Pass its first part, which holds the session's creation."


def read_sessions(path: Path) -> list[SessionRecord]:
    """The content decides which kind it is, and one file can hold both."""
    profiles, start = ProfileReader(), ""

    def also_for_profiles(block: str) -> str:
        nonlocal start
        start = start or block[:_START_CHARACTERS]
        profiles.read(block)
        return block

    blocks = map(also_for_profiles, log_blocks(_pieces(path)))
    if records := read_log(blocks) + profiles.records():
        return records
    raise OrtDoctorError(f"{described(path)} {_why_nothing(start)}")


def _pieces(path: Path) -> Iterator[bytes]:
    pieces = read_blocks(path, _LARGEST_FILE_BYTES, _IF_TOO_LARGE)
    first = next(pieces, b"")
    for signature, problem in _NOT_TEXT.items():
        if first.startswith(signature):
            raise OrtDoctorError(f"{described(path)} {problem}")
    return chain([first], pieces)


def _why_nothing(text: str) -> str:
    start = "".join(text[:200].split())
    if start in ("", "[]"):
        return (
            "is empty. A log comes on standard error, and a profile is written only when "
            "profiling ends or the session is disposed."
        )
    if start == "[" or '[{"cat"'.startswith(start[:7]):
        return "is a profile that ends before any event of a session. Record it again."
    if '"schema_version"' in text:
        return "is an ortdoctor report. Open it with `ortdoctor render`."
    return (
        "holds no ONNX Runtime log line, error or profile event. Give the text of the error, or "
        "record a log at severity 0, or a profile."
    )
