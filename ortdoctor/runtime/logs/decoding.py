"""Turns a file into plain text, whichever console, shell or editor it has been through."""

import codecs
import re
from pathlib import Path

from ortdoctor.errors import OrtDoctorError
from ortdoctor.schema.words import size

LARGEST_FILE_BYTES = 1_000_000_000

_NOT_TEXT = {
    b"\x1f\x8b": "is a gzip archive. Unpack it first.",
    b"PK\x03\x04": "is a zip archive. Unpack it first.",
    b"7z\xbc\xaf": "is a 7z archive. Unpack it first.",
    b"\x89PNG": "is a picture. Ask for the log as text.",
    b"\xff\xd8\xff": "is a picture. Ask for the log as text.",
    b"\x08": "looks like an ONNX model. Pass it with --model, or run `ortdoctor check` on it.",
}
_MARKED_ENCODINGS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
# Bytes that are not UTF-8 most likely come from a Western Windows console.
_AS_WINDOWS_1252 = {
    0xDC00 + byte: bytes([byte]).decode("cp1252", "replace") for byte in range(128, 256)
}
# The escape character itself, and what editors, pagers and loggers make of it.
_TERMINAL_CODE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|(?:←|␛|\^\[|\\x1b|\\033|#033)\[[0-9;]*m")
# An editor or a browser shows each NUL byte of a Windows console as a space, and copies it so.
_SPACED = re.compile(r"(?:. ){11,}+")
_SPACED_NAME = " ".join("onnxruntime")


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            too_large = path.stat().st_size > LARGEST_FILE_BYTES
            data = b"" if too_large else file.read()
    except OSError as error:
        cause = "It is a folder; name the files in it" if path.is_dir() else error.strerror
        raise OrtDoctorError(f"Cannot read {path}: {cause}.") from error
    if too_large:
        raise OrtDoctorError(
            f"{path} is larger than {size(LARGEST_FILE_BYTES)}. "
            "Pass its first part, which holds the session's creation."
        )
    for signature, problem in _NOT_TEXT.items():
        if data.startswith(signature):
            raise OrtDoctorError(f"{path} {problem}")
    return plain(_characters(data))


def plain(text: str) -> str:
    """The text with plain line ends, and without colour codes or NUL bytes."""
    text = text.replace("\0", "").replace("\ufeff", "").replace("\xa0", " ")
    if _SPACED_NAME in text:
        text = _SPACED.sub(
            lambda found: found[0][::2] if _SPACED_NAME in found[0] else found[0], text
        )
    return re.sub(r"\r+\n?", "\n", _TERMINAL_CODE.sub("", text))


def _characters(data: bytes) -> str:
    for mark, encoding in _MARKED_ENCODINGS.items():
        # A narrow log can be appended to a file that PowerShell began.
        if data.startswith(mark) and b"onnxruntime" not in data:
            return data.decode(encoding, "replace")
    if b"\0" in data and (text := _unmarked_utf16(data)):
        return text
    # On Windows, ORT's lines are wide and the application's are not, within one file.
    narrow = data.replace(b"\0", b"")
    try:
        return narrow.decode()
    except UnicodeDecodeError:
        return narrow.decode(errors="surrogateescape").translate(_AS_WINDOWS_1252)


def _unmarked_utf16(data: bytes) -> str | None:
    """Only if every line is wide. A narrow line would lose its line end and its brackets."""
    for encoding in ("utf-16-le", "utf-16-be"):
        text = data.decode(encoding, "replace")
        if "\n" in text and all(text.count(c) == data.count(c.encode()) for c in "\n[: "):
            return text
    return None
