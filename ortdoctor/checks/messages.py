"""How a function becomes a check on one kind of ORT's messages, logged or live."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

from ortdoctor.checks.evidence import Evidence
from ortdoctor.checks.registry import Check, Observation, rule
from ortdoctor.ort.messages import meaning_of
from ortdoctor.schema.log import LogMessage
from ortdoctor.schema.measurement import Failure

Explanation = Callable[[LogMessage, Evidence], Observation | None]

EXPLAINED: dict[str, str] = {}
"""For each kind of message, the rule that explains it."""


def logged(evidence: Evidence, kind: str) -> list[LogMessage]:
    """The messages of this kind from all sessions: one for each provider that they name."""
    merged: dict[str | None, LogMessage] = {}
    for message in (message for message in evidence.logged_messages if message.kind == kind):
        first = merged.setdefault(message.values.get("provider"), LogMessage(kind, message.text, 0))
        first.count += message.count
        first.values = message.values | first.values
        first.names = list(dict.fromkeys(first.names + message.names))
    return list(merged.values())


def explains(kind: str, rule_id: str) -> Callable[[Explanation], Check]:
    """Register a check that runs for each message of this kind, and quotes it."""

    def register(explain: Explanation) -> Check:
        EXPLAINED[kind] = rule_id

        @rule(rule_id)
        def check(evidence: Evidence) -> Iterator[Observation]:
            for message in logged(evidence, kind):
                if seen := explain(message, evidence):
                    yield replace(seen, basis="measured", quote=message.text, source="log")
            for provider, failure in evidence.failures.items():
                message = meaning_of(failure)
                if message.kind == kind and (seen := explain(message, evidence)):
                    yield _of_live_failure(seen, provider, failure, evidence)

        return check

    return register


def _of_live_failure(
    seen: Observation, provider: str, failure: Failure, evidence: Evidence
) -> Observation:
    """A run that fails leaves the report incomplete, which has an exit status of its own."""
    refused = failure is evidence.load_failure and failure.kind == "error"
    return replace(
        seen,
        basis="measured",
        quote=failure.message,
        source="failure",
        provider=seen.provider or provider,
        severity="error" if refused else "warning",
        cost=math.inf,
    )
