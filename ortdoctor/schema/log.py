"""What was read from someone else's logs and profiles."""

from typing import Literal

from ortdoctor.schema.base import Foreign, Name, Record


class LogMessage(Record):
    """A known warning or error."""

    kind: str
    text: Foreign
    count: int = 1


class LoggedSession(Record):
    file: Name
    source: Literal["log", "profile"]
    ort_version: str | None = None
    providers: list[str] = []
    cpu_node_count: int | None = None
    memcpy_count: int | None = None
    messages: list[LogMessage] = []
