"""Opens a report that was saved as JSON, or as an HTML page that embeds it."""

import os
import re
from pathlib import Path

import msgspec

from ortdoctor.errors import OrtDoctorError
from ortdoctor.schema.report import SCHEMA_VERSION, Report
from ortdoctor.text import decoded, read_bytes

_LIMIT_BYTES = 256 * 10**6
_EMBEDDED = re.compile(r"""<script\b[^<>]{0,200}\bid=["']?ortdoctor-report\b[^<>]{0,200}>""", re.I)
_REMAKE = "Make one with `ortdoctor MODEL --json` or `--html`."


def load_report(path: str | os.PathLike[str]) -> Report:
    """The report in a JSON or HTML file that ortdoctor wrote."""
    reports = load_reports(Path(path))
    if isinstance(reports, Report):
        return reports
    if len(reports) != 1:
        raise OrtDoctorError(
            f"{path} holds {len(reports)} reports. Write one file for each with `-o FOLDER`."
        )
    return reports[0]


def load_reports(path: Path) -> Report | list[Report]:
    """Also takes the list that `--json` prints for several models."""
    text = _json_in(decoded(read_bytes(path, _LIMIT_BYTES)).strip(), path)
    try:
        stored = msgspec.json.decode(text)
        if isinstance(stored, list):
            return [_report(item, path) for item in stored]
        return _report(stored, path)
    except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
        cause = " ".join(str(error).split())[:200]
        raise OrtDoctorError(f"{path} is damaged: {cause}. {_REMAKE}") from error


def _json_in(text: str, path: Path) -> str:
    if text.startswith(("{", "[")):
        return text
    if opening := _EMBEDDED.search(text):
        return text[opening.end() :].partition("<")[0]
    if not text:
        raise OrtDoctorError(f"{path} is empty. {_REMAKE}")
    if text.startswith("<"):
        raise OrtDoctorError(f"{path} is a page with no report in it, or was cut off. {_REMAKE}")
    raise OrtDoctorError(f"{path} is not an ortdoctor report. {_REMAKE}")


def _report(stored: object, path: Path) -> Report:
    version = stored.get("schema_version") if isinstance(stored, dict) else None
    if not isinstance(version, int) or version < 1:
        raise OrtDoctorError(f"{path} is JSON, but not an ortdoctor report. {_REMAKE}")
    if version > SCHEMA_VERSION:
        raise OrtDoctorError(
            f"{path} has format version {version}, and this ortdoctor reads up to "
            f"{SCHEMA_VERSION}. Upgrade ortdoctor."
        )
    return msgspec.convert(stored, Report)
