"""Takes ORT's messages out of whatever an application has wrapped them in."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ortdoctor.ort.logs.cleaning import plain
from ortdoctor.ort.messages import ERROR_START

_LONGEST_LINE = 4000
_WIDEST_CONSOLE = 240
_TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d\.\d+ \[")
# Such as "[W:onnxruntime:Default, session_state.cc:1166 VerifyEachNodeIsAssignedToAnEp] ".
_HEADER = re.compile(r"\[([VIWEF]):\w+:[^,\n]{0,200}, ([^\]\n]{0,300})\] ?")
# ORT's other warnings and its errors are joined later, in any layout.
_WHOLE_HEADER_OF_MESSAGE = re.compile(
    r"\[[WEF]:\w+:[^,\n]{0,200}, (?!transformer_memcpy)[^\]\n]*\]"
)
EXCEPTION = re.compile(
    r"(?:(?:\S+ )?Uncaught (?:\(in promise\) )?|Unhandled [Ee]xception[.:] |Caused by: |-+>? |E +"
    r'|Exception in thread "[^"]*" |.{0,200}\[(?=Error: ))?'
    r"[\w.$]{0,200}(?:Error|Exception)(?: \[\w+\])? ?: \S"
    r"|thread '[^']*' (?:\(\d+\) )?panicked at "
)
"""How an exception starts, in any language."""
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
    edge: int = 0
    """The column at which it ends."""

    @property
    def host(self) -> str:
        found = SYSLOG_PREFIX.match(self.prefix or self.text)
        return found[1] or found[2] if found else ""


def log_lines(blocks: Iterable[str]) -> Iterator[Line]:
    """Each block is some whole lines, without the last one's line end."""
    for raw in _out_of_json(_rejoined(blocks)):
        before, *parts = _HEADER.split(raw)
        edge = len(raw.rstrip())
        if not parts or len(before) > _WIDEST_CONSOLE:  # A paste can lose its line ends.
            yield Line(_capped(before), edge=edge)
        # Two threads can write to one line.
        for severity, location, message in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
            yield Line(_capped(message), severity, location, before, edge)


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
            if parts and not (is_wrapped and _continues(parts, line, width)):
                yield "".join(parts)
                parts.clear()
            parts.append(line)
    if parts:
        yield "".join(parts)


def _continues(parts: list[str], line: str, width: int) -> bool:
    before = parts[-1]
    did_not_fit = len(before) + len(line.partition(" ")[0]) + 1 >= width
    if not did_not_fit or max(len(before), len(line)) > width or _TIMESTAMP.search(line):
        return False
    is_record = _TIMESTAMP.search(parts[0]) and not _WHOLE_HEADER_OF_MESSAGE.search(parts[0])
    return bool(is_record) and not EXCEPTION.match(line)


def _out_of_json(lines: Iterable[str]) -> Iterator[str]:
    """Docker and structured loggers write each line as a JSON object."""
    for line in lines:
        try:
            texts = list(_texts_in(json.loads(line))) if line.startswith("{") else [line]
        except (ValueError, RecursionError):
            texts = [line]
        message = max(texts, key=len, default="")
        yield from [line] if message is line else plain(message).split("\n")


def _texts_in(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts_in(item)


def _capped(text: str) -> str:
    """Keeps matching quick, whatever else the application has printed."""
    if len(text) <= _LONGEST_LINE:
        return text
    half = _LONGEST_LINE // 2
    error = ERROR_START.search(text, half, len(text) - half)
    return text[error.start() :][:_LONGEST_LINE] if error else f"{text[:half]} {text[-half:]}"
