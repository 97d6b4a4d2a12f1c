"""Reads a text file as editors and shells really save it."""

import codecs
from pathlib import Path

from ortdoctor.errors import OrtDoctorError


def read_text(path: Path, limit_bytes: int) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(limit_bytes + 1)
    except OSError as error:
        raise OrtDoctorError(f"Cannot read {path}: {error.strerror or error}.") from error
    if len(data) > limit_bytes:
        raise OrtDoctorError(f"{path} is over {limit_bytes // 10**6} MB. Is it the right file?")
    try:
        text = data.decode(_encoding(data))
    except UnicodeDecodeError:
        text = data.decode("cp1252", errors="replace")
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def _encoding(data: bytes) -> str:
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    if data[1:2] == b"\0":
        return "utf-16-le"
    return "utf-16-be" if data[:1] == b"\0" else "utf-8"
