"""The one place where a user's file becomes text."""

import re
from pathlib import Path

from ortdoctor.errors import OrtDoctorError
from ortdoctor.words import size

# Offered more, chardet takes a short UTF-8 or Western file for another code page.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")


def read_bytes(path: Path, limit_bytes: int, if_too_large: str = "Is it the right file?") -> bytes:
    try:
        if path.stat().st_size > limit_bytes:
            raise OrtDoctorError(f"{path} is larger than {size(limit_bytes)}. {if_too_large}")
        with path.open("rb") as file:
            return file.read(limit_bytes)  # A pipe has no size.
    except OSError as error:
        cause = "It is a folder; name the files in it" if path.is_dir() else error.strerror
        raise OrtDoctorError(f"Cannot read {path}: {cause or error}.") from error


def decoded(data: bytes) -> str:
    """With plain line ends, and without byte order marks."""
    import chardet  # Slow to import, and most runs read no text.

    found = chardet.detect(data, include_encodings=_ENCODINGS, max_bytes=len(data) + 1)
    text = data.decode(found["encoding"] or "utf-8", "replace")
    return re.sub(r"\r+\n?", "\n", text.replace("\ufeff", ""))
