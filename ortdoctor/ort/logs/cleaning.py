"""Takes out of a log what ORT, a console or an editor has added to its words."""

import re
from collections.abc import Iterable, Iterator

from ortdoctor.text import decoded

# The escape character itself, and what editors, pagers and loggers make of it.
_TERMINAL_CODE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|(?:←|␛|\^\[|\\x1b|\\033|#033)\[[0-9;]*m")
# An editor or a browser shows each NUL byte of a Windows console as a space, and copies it so.
_SPACED = re.compile(r"(?:. ){11,}+")
_SPACED_NAME = " ".join("onnxruntime")
_NARROW_TEXT = re.compile(rb"\r\n|[ -~]{16}")
_COLOUR = re.compile(rb"\x1b\[[0-9;]*m")


def log_text(data: bytes) -> str:
    return "\n".join(log_blocks([data]))


def log_blocks(pieces: Iterable[bytes]) -> Iterator[str]:
    """The text in blocks of whole lines, each without its last line end."""
    held: list[str] = []
    for text in _texts(pieces):
        lines, line_end, rest = text.rpartition("\n")
        if line_end:
            yield plain("".join([*held, lines]))
            held.clear()
        held.append(rest)
    yield plain("".join(held))


def _texts(pieces: Iterable[bytes]) -> Iterator[str]:
    narrow = False
    for data in pieces:
        # On Windows, ORT writes wide and coloured lines among the application's narrow ones.
        narrow = narrow or bool(_NARROW_TEXT.search(data))
        if narrow:
            data = _COLOUR.sub(b"", data.replace(b"\0", b"").lstrip(b"\xfe\xff"))
        yield decoded(data)


def plain(text: str) -> str:
    """The text with plain line ends, and without colour codes or NUL bytes."""
    text = text.replace("\0", "").replace("\xa0", " ")
    if _SPACED_NAME in text:
        text = _SPACED.sub(
            lambda found: found[0][::2] if _SPACED_NAME in found[0] else found[0], text
        )
    return re.sub(r"\r+\n?", "\n", _TERMINAL_CODE.sub("", text))
