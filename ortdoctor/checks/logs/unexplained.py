"""Errors that the table does not have. They are still errors."""

from collections.abc import Iterator

from ortdoctor.checks.evidence import Evidence
from ortdoctor.checks.logs.worded import node_phrase
from ortdoctor.checks.registry import Observation, rule
from ortdoctor.ort.messages import OTHER_EXCEPTION, reason_words
from ortdoctor.schema.finding import Remedy
from ortdoctor.schema.log import LogMessage
from ortdoctor.words import counted

_MOST_ERRORS = 3
_MOST_COMPARED = 200
_BELOW_THE_EXPLAINED = 0.5


@rule("logged-error")
def unknown_errors(evidence: Evidence) -> Iterator[Observation]:
    for message in _distinct(evidence.logged_messages)[:_MOST_ERRORS]:
        times = f", {counted(message.count, 'time')}" if message.count > 1 else ""
        where = f" at {node_phrase(message)}" if message.names or "op" in message.values else ""
        yield Observation(
            f"ORT reported an error{where} that ortdoctor has no explanation for{times}.",
            basis="measured",
            quote=message.text,
            nodes=message.names,
            remedy=Remedy(
                "Run `ortdoctor MODEL` with the same `--shape` or `--inputs`. If it fails there, "
                "ortdoctor finds the cause by experiment."
            ),
            cost=_BELOW_THE_EXPLAINED,
        )


def _distinct(messages: list[LogMessage]) -> list[LogMessage]:
    """Without those that only repeat a part of another error, as a title or a wrapper does."""
    unknown = list({one.text: one for one in messages if one.kind == "unknown"}.values())
    if not unknown:
        return []
    explained = (one for one in messages if one.kind not in ("unknown", OTHER_EXCEPTION))
    said = [reason_words(one.text) for one in explained if one.is_error]
    words = {one.text: reason_words(one.text) for one in unknown[:_MOST_COMPARED]}
    kept = set()
    for text in sorted(words, key=lambda text: -len(words[text])):
        if not any(words[text] <= other for other in said):
            said.append(words[text])
            kept.add(text)
    return [one for one in unknown if one.text in kept]


@rule("logged-error")
def other_exceptions(evidence: Evidence) -> Iterator[Observation]:
    others = [one for one in evidence.logged_messages if one.kind == OTHER_EXCEPTION]
    if not others:
        return
    message = next((one for one in reversed(others) if one.is_error), others[-1])
    is_all = len(others) == len(evidence.logged_messages) and not evidence.placement
    origin = (
        "Nothing shows that it comes from ORT."
        if message.is_error
        else "It was raised outside ORT."
    )
    yield Observation(
        f"The text holds an exception that ortdoctor has no explanation for. {origin}",
        basis="measured",
        severity="error" if message.is_error or is_all else "note",
        quote=message.text,
        remedy=Remedy("Look for its cause in the program, or give the whole log."),
        last_resort=True,
        cost=_BELOW_THE_EXPLAINED,
    )
