"""One input and its report, for the formats that can hold several."""

from dataclasses import dataclass

from ortdoctor.schema.report import Report


@dataclass(frozen=True)
class Entry:
    label: str
    """The input's path below the current folder, or its name alone."""
    report: Report | None = None
    problem: str = ""
    file_name: str = ""
