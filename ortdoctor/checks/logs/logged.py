"""How a function becomes a check on one kind of logged message."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from ortdoctor.checks.pages import page
from ortdoctor.checks.registry import CHECKS, Check, Observation, rule
from ortdoctor.schema.evidence import Evidence
from ortdoctor.schema.finding import SEVERITIES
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
                seen = explain(message, evidence)
                if not _model_shows_it(rule_id, seen, evidence):
                    yield replace(seen, basis="measured", quote=message.text)

        return check

    return register


def _model_shows_it(rule_id: str, seen: Observation, evidence: Evidence) -> bool:
    """The same rule says more when it has the model, so it has the word if it is as severe."""

    def rank(observation: Observation) -> int:
        return SEVERITIES.index(observation.severity or page(rule_id).severity)

    without_logs = replace(evidence, logs=[])
    checks = (check for name, check in CHECKS if name == rule_id and evidence.model)
    return any(rank(other) <= rank(seen) for check in checks for other in check(without_logs))
