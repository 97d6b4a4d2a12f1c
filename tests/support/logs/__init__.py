"""What `python -m tools.record_logs` recorded, and the forms in which people send such files."""

import json
import re
import textwrap
from pathlib import Path

FOLDER = Path(__file__).parent
LOGS = sorted(FOLDER.glob("*.log"))
PROFILES = sorted(FOLDER.glob("*.json"))


def _each_line(change):
    return lambda text: "".join(f"{change(line)}\n" for line in text.splitlines()).encode()


def _windows_console(text):
    """ORT writes wide characters, and the application narrow ones, to the same file."""
    wide = b"".join(bytes([byte, 0]) for byte in text.replace("\n", "\r\n").encode())
    return b"Starting...\r\n" + wide + b"Done\r\n"


def _without_header(line):
    """As a program's own logging callback gets it."""
    return re.sub(r".*?\[\w:onnxruntime:.*?\] ", "dbug: Ocr[0] ", line)


_rows = _each_line(lambda line: "\n".join(re.findall(".{1,80}", line)))

FORMS = {
    "colour": _each_line(lambda line: f"\x1b[0;93m{line}\x1b[m"),
    "pasted colour": _each_line(lambda line: f"←[0;93m{line}←[m"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "crcrlf": lambda text: text.replace("\n", "\r\r\n").encode(),
    "utf-8 mark": lambda text: text.encode("utf-8-sig"),
    "powershell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "powershell of a console": lambda text: "\0".join(text).encode("utf-16"),
    "utf-16 without a mark": lambda text: text.encode("utf-16-le"),
    "utf-16 big-endian": lambda text: text.encode("utf-16-be"),
    "utf-32": lambda text: text.encode("utf-32"),
    "windows-1252": lambda text: text.encode("cp1252"),
    "windows console": _windows_console,
    "prefix": _each_line(lambda line: f"ocr-1  | 12:00:01 [INF] worker (7): {line}"),
    "interleaved": _each_line(lambda line: f"{line}\nhandled request (id 7)"),
    "twice": lambda text: text.encode() * 2,
    "cut into rows": _rows,
}
LOG_FORMS = FORMS | {
    "docker": _each_line(lambda line: json.dumps({"log": f"{line}\n", "stream": "stderr"})),
    "wrapped": _each_line(lambda line: "\n".join(textwrap.wrap(line, 119, drop_whitespace=False))),
    "rows and a long line": lambda text: b"x" * 300 + b"\n" + _rows(text),
    "pasted nul bytes": lambda text: "".join(f"{c} " for c in text).encode(),
    "suffix": _each_line(lambda line: f"{line} request=7"),
    "appended": lambda text: "Starting\r\n".encode("utf-16") + text.encode(),
    "callback": _each_line(_without_header),
}
PROFILE_FORMS = FORMS | {
    "indented": lambda text: json.dumps(json.loads(text), indent=2, sort_keys=True).encode(),
    "one line": lambda text: json.dumps({"traceEvents": json.loads(text)}).encode(),
}
