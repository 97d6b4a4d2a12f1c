"""One input and its report, for the formats that can hold several."""

from dataclasses import dataclass, field

from ortdoctor.report.render.shell import Shell
from ortdoctor.schema.report import Report


@dataclass(frozen=True)
class Entry:
    label: str
    """The input's path below the current folder, or its name alone."""
    report: Report | None = None
    problem: str = ""
    file_name: str = ""
    index_name: str = ""
    """The page that lists this one among others."""
    shell: Shell = field(default_factory=Shell)
