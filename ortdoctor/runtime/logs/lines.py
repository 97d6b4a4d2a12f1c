"""Takes ORT's messages out of whatever an application has wrapped them in."""

import json
import re
from collections.abc import Iterator
from typing import NamedTuple

_LONGEST_LINE = 4000
# Such as "[W:onnxruntime:Default, session_state.cc:1166 VerifyEachNodeIsAssignedToAnEp] ".
_HEADER = re.compile(r"\[([VIWEF]):\w+:[^,\n]{0,200}, ([^\]\n]{0,300})\] ?")
# Where an exception's own text starts, after the application's prefix.
_EXCEPTION = re.compile(r"\[ONNXRuntimeError\]|\[ErrorCode:|Error code - ORT_")


class Line(NamedTuple):
    text: str
    severity: str = ""
    """ORT's letter for it; empty if the line has no header, as exceptions have none."""
    location: str = ""


def log_lines(text: str) -> Iterator[Line]:
    for raw in _unwrapped(text):
        before, *parts = _HEADER.split(raw)
        if not parts:
            start = _EXCEPTION.search(before)
            yield Line(_capped(before[start.start() :] if start else before))
        # Two threads can write to one line.
        for severity, location, message in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
            yield Line(_capped(message), severity, location)


def _unwrapped(text: str) -> Iterator[str]:
    """Docker and structured loggers write each line as a JSON object."""
    for found in re.finditer(r"[^\n]+", text):
        line = found[0]
        try:
            fields = json.loads(line).values() if line.startswith("{") else [line]
        except (ValueError, RecursionError):
            fields = [line]
        message = max((field for field in fields if isinstance(field, str)), key=len, default="")
        yield from re.sub(r"\x1b\[[0-9;]*m", "", message).splitlines()


def _capped(text: str) -> str:
    """Keeps matching quick, whatever else the application has printed."""
    half = _LONGEST_LINE // 2
    return text if len(text) <= _LONGEST_LINE else f"{text[:half]} {text[-half:]}"
