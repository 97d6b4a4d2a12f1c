"""Takes ORT's messages out of whatever an application has wrapped them in."""

import json
import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from ortdoctor.ort.logs.cleaning import plain

_LONGEST_LINE = 4000
_WIDEST_CONSOLE = 240
_TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d\.\d+ \[")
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
    for raw in _out_of_json(_rejoined(text.split("\n"))):
        before, *parts = _HEADER.split(raw)
        if not parts:
            start = _EXCEPTION.search(before)
            yield Line(_capped(before[start.start() :] if start else before))
        # Two threads can write to one line.
        for severity, location, message in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
            yield Line(_capped(message), severity, location)


def _rejoined(lines: list[str]) -> list[str]:
    """PowerShell breaks what it redirects at the console's width, as does a copy from a console."""
    if not 0 < max(map(len, filter(_TIMESTAMP.search, lines)), default=0) <= _WIDEST_CONSOLE:
        return lines
    # It breaks only standard error, so the application's own lines can be of any length.
    width = max(len(line) for line in lines if len(line) <= _WIDEST_CONSOLE)
    joined = [[lines[0]]]
    for before, line in pairwise(lines):
        did_not_fit = len(before) + len(line.partition(" ")[0]) + 1 >= width
        if did_not_fit and max(len(before), len(line)) <= width and not _TIMESTAMP.search(line):
            joined[-1].append(line)
        else:
            joined.append([line])
    return ["".join(parts) for parts in joined]


def _out_of_json(lines: list[str]) -> Iterator[str]:
    """Docker and structured loggers write each line as a JSON object."""
    for line in lines:
        try:
            fields = json.loads(line).values() if line.startswith("{") else None
        except (ValueError, RecursionError):
            fields = None
        if fields is None:
            yield line
        else:
            message = max((text for text in fields if isinstance(text, str)), key=len, default="")
            yield from plain(message).split("\n")


def _capped(text: str) -> str:
    """Keeps matching quick, whatever else the application has printed."""
    half = _LONGEST_LINE // 2
    return text if len(text) <= _LONGEST_LINE else f"{text[:half]} {text[-half:]}"
