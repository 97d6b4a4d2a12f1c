"""The one place where a user's file becomes text."""

import re
import sys
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import BinaryIO

from ortdoctor.errors import OrtDoctorError
from ortdoctor.words import size

BLOCK_BYTES = 1 << 20
STANDARD_INPUT = Path("-")
# Offered more, chardet takes a short UTF-8 or Western file for another code page.
_ENCODINGS = (
    "utf-8",
    "utf-8-sig",
    "utf-16",
    "utf-16-le",
    "utf-16-be",
    "utf-32",
    "utf-32-le",
    "cp1252",
)


def described(path: Path) -> str:
    return "The text on standard input" if path == STANDARD_INPUT else str(path)


def read_bytes(path: Path, limit_bytes: int) -> bytes:
    return b"".join(read_blocks(path, limit_bytes, "Is it the right file?"))


def read_blocks(path: Path, limit_bytes: int, if_too_large: str) -> Iterator[bytes]:
    """The file in pieces, each of which `decoded` can take alone."""
    is_piped = path == STANDARD_INPUT
    try:
        if not is_piped and path.stat().st_size > limit_bytes:
            raise OrtDoctorError(f"{path} is larger than {size(limit_bytes)}. {if_too_large}")
        with nullcontext(sys.stdin.buffer) if is_piped else path.open("rb") as file:
            # A pipe has no size.
            while limit_bytes > 0 and (block := file.read(BLOCK_BYTES)):
                block += _rest_of_character(block, file)
                limit_bytes -= len(block)
                yield block
    except OSError as error:
        cause = "It is a folder; name the files in it" if path.is_dir() else error.strerror
        raise OrtDoctorError(f"Cannot read {path}: {cause or error}.") from error


def _rest_of_character(block: bytes, file: BinaryIO) -> bytes:
    """In each of the encodings, a cut after four aligned ASCII bytes splits no character."""
    last, rest = block[-4:], bytearray()
    while (not last.isascii() or b"\r" in last) and len(rest) < BLOCK_BYTES:
        rest += (last := file.read(4))
    return bytes(rest)


def decoded(data: bytes) -> str:
    """With plain line ends, and without byte order marks."""
    import chardet  # Slow to import, and most runs read no text.

    found = chardet.detect(data, include_encodings=_ENCODINGS, max_bytes=len(data) + 1)
    text = data.decode(found["encoding"] or "utf-8", "replace")
    return re.sub(r"\r+\n?", "\n", text.replace("\ufeff", ""))
