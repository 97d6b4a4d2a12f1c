"""How a function becomes a check on one kind of logged message."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from ortdoctor.checks.registry import Check, Observation, rule
from ortdoctor.schema.evidence import Evidence
from ortdoctor.schema.log import LogMessage

Explanation = Callable[[LogMessage, Evidence], Observation]


def logged(evidence: Evidence, kind: str) -> list[LogMessage]:
    """The messages of this kind from all sessions: one for each provider that they name."""
    merged: dict[str | None, LogMessage] = {}
    for message in (m for session in evidence.logs for m in session.messages if m.kind == kind):
        first = merged.setdefault(message.values.get("provider"), LogMessage(kind, message.text, 0))
        first.count += message.count
        first.values = message.values | first.values
        first.names = list(dict.fromkeys(first.names + message.names))
    return list(merged.values())


def explains(kind: str, rule_id: str) -> Callable[[Explanation], Check]:
    """Register a check that runs for each message of this kind, and quotes it."""

    def register(explain: Explanation) -> Check:
        @rule(rule_id)
        def check(evidence: Evidence) -> Iterator[Observation]:
            for message in logged(evidence, kind):
                yield replace(explain(message, evidence), basis="measured", quote=message.text)

        return check

    return register
