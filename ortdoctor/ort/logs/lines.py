"""Takes ORT's messages out of whatever an application has wrapped them in."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ortdoctor.ort.logs.cleaning import plain

_LONGEST_LINE = 4000
_WIDEST_CONSOLE = 240
_TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d\.\d+ \[")
# Such as "[W:onnxruntime:Default, session_state.cc:1166 VerifyEachNodeIsAssignedToAnEp] ".
_HEADER = re.compile(r"\[([VIWEF]):\w+:[^,\n]{0,200}, ([^\]\n]{0,300})\] ?")
# Where an exception's own text starts, after the application's prefix.
_EXCEPTION = re.compile(r"\[ONNXRuntimeError\]|\[ErrorCode:|Error code - ORT_")
# In the forms of RFC 3164 and journalctl, of rsyslog, and of RFC 5424. It captures the host.
SYSLOG_PREFIX = re.compile(
    r"(?:<\d{1,3}>)?(?:[A-Z][a-z]{2} +\d\d? [\d:.]{8,18}|\d{4}-\d\d-\d\dT[\d:.+Z-]{8,25})"
    r" ([\w.-]+) [\w./@-]+(?:\[\d+\])?: "
    r"|<\d{1,3}>1 \S+ (\S+)(?: \S+){3} (?:-|(?:\[[^\]\n]*\])+) "
)


class Line(NamedTuple):
    text: str
    severity: str = ""
    """ORT's letter for it; empty if the line has no header, as exceptions have none."""
    location: str = ""
    prefix: str = ""
    """What the application wrote before it."""

    @property
    def host(self) -> str:
        found = SYSLOG_PREFIX.match(self.prefix or self.text)
        return found[1] or found[2] if found else ""


def log_lines(blocks: Iterable[str]) -> Iterator[Line]:
    """Each block is some whole lines, without the last one's line end."""
    for raw in _out_of_json(_rejoined(blocks)):
        before, *parts = _HEADER.split(raw)
        if not parts:
            start = found.start() if (found := _EXCEPTION.search(before)) else 0
            yield Line(_capped(before[start:]), prefix=before[:start])
        # Two threads can write to one line.
        for severity, location, message in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
            yield Line(_capped(message), severity, location, before)


def _rejoined(blocks: Iterable[str]) -> Iterator[str]:
    """PowerShell breaks what it redirects at the console's width, as does a copy from a console."""
    longest_start = width = 0
    parts: list[str] = []
    for block in blocks:
        lines = block.split("\n")
        longest_start = max([longest_start, *map(len, filter(_TIMESTAMP.search, lines))])
        is_wrapped = 0 < longest_start <= _WIDEST_CONSOLE
        # It breaks only standard error, so the application's own lines can be of any length.
        width = max([width, *(len(line) for line in lines if len(line) <= _WIDEST_CONSOLE)])
        for line in lines:
            if parts and not (is_wrapped and _continues(parts[-1], line, width)):
                yield "".join(parts)
                parts.clear()
            parts.append(line)
    if parts:
        yield "".join(parts)


def _continues(before: str, line: str, width: int) -> bool:
    did_not_fit = len(before) + len(line.partition(" ")[0]) + 1 >= width
    return did_not_fit and max(len(before), len(line)) <= width and not _TIMESTAMP.search(line)


def _out_of_json(lines: Iterable[str]) -> Iterator[str]:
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
