"""From a file of either kind to the sessions that it records."""

from pathlib import Path

from ortdoctor.errors import OrtDoctorError
from ortdoctor.runtime.logs.decoding import read_text
from ortdoctor.runtime.logs.profiles import read_profiles
from ortdoctor.runtime.logs.record import SessionRecord
from ortdoctor.runtime.logs.sessions import read_log


def read_sessions(path: Path) -> list[SessionRecord]:
    """The content decides which kind it is, and one file can hold both."""
    text = read_text(path)
    if records := read_log(text) + read_profiles(text):
        return records
    raise OrtDoctorError(f"{path} {_why_nothing(text)}")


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
        "holds no ONNX Runtime log line or profile event. Record one with the session's log "
        "severity set to 0, or with profiling enabled."
    )
