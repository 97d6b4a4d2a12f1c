"""Takes out of a log what ORT, a console or an editor has added to its words."""

import re

from ortdoctor.text import decoded

# The escape character itself, and what editors, pagers and loggers make of it.
_TERMINAL_CODE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|(?:←|␛|\^\[|\\x1b|\\033|#033)\[[0-9;]*m")
# An editor or a browser shows each NUL byte of a Windows console as a space, and copies it so.
_SPACED = re.compile(r"(?:. ){11,}+")
_SPACED_NAME = " ".join("onnxruntime")
_NARROW_WORDS = re.compile(rb"[a-z]{2}[ -~]{6}")


def log_text(data: bytes) -> str:
    if _NARROW_WORDS.search(data):
        # On Windows, ORT writes wide lines among the application's narrow ones.
        data = data.replace(b"\0", b"").lstrip(b"\xfe\xff")
    return plain(decoded(data))


def plain(text: str) -> str:
    """The text with plain line ends, and without colour codes or NUL bytes."""
    text = text.replace("\0", "").replace("\xa0", " ")
    if _SPACED_NAME in text:
        text = _SPACED.sub(
            lambda found: found[0][::2] if _SPACED_NAME in found[0] else found[0], text
        )
    return re.sub(r"\r+\n?", "\n", _TERMINAL_CODE.sub("", text))
