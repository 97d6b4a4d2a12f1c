"""Messages whose cause and cure the table gives in words."""

from collections.abc import Iterator

from ortdoctor.checks.evidence import Evidence
from ortdoctor.checks.messages import of_failures, of_logs
from ortdoctor.checks.registry import Observation, any_rule
from ortdoctor.ort.message_table import FIELD, Entry, table
from ortdoctor.ort.messages import meaning_of
from ortdoctor.providers.registry import provider_label
from ortdoctor.schema.finding import Remedy
from ortdoctor.schema.log import LogMessage
from ortdoctor.words import listed_names, quoted


@any_rule
def worded_messages(evidence: Evidence) -> Iterator[Observation]:
    known = [(one, table()[one.kind]) for one in evidence.logged_messages if one.kind in table()]
    has_cause = any(_is_cause(message, entry) for message, entry in known)
    for kind in dict.fromkeys(
        one.kind for one, row in known if not (row.last_resort and has_cause)
    ):
        yield from of_logs(kind, from_table, evidence)
    for kind in dict.fromkeys(meaning_of(one).kind for one in evidence.failures.values()):
        if kind in table() and table()[kind].live:
            yield from of_failures(kind, from_table, evidence)


def _is_cause(message: LogMessage, entry: Entry) -> bool:
    is_error = message.is_error or (entry.severity == "error" and not entry.harmless)
    return is_error and not entry.last_resort


def from_table(message: LogMessage, _: Evidence) -> Observation | None:
    """None if the table has no such row, or leaves its wording to a rule."""
    if not (entry := table().get(message.kind)) or not entry.cause:
        return None
    fields = {"provider": "The provider", **message.values}
    fields |= {"node": node_phrase(message), "Node": node_phrase(message, starts=True)}
    if provider := message.values.get("provider"):
        fields["provider"] = provider_label(provider)
    if message.names:
        fields |= {"name": quoted(message.names[0]), "names": listed_names(message.names)}
    names_tensors = entry.names_a("tensor")
    return Observation(
        _filled(entry.cause, fields),
        rule=entry.rule,
        severity=entry.severity,
        provider=provider,
        nodes=[] if names_tensors or entry.names_a("name") else message.names,
        tensors=message.names if names_tensors else [],
        remedy=Remedy(_filled(entry.cure, fields)),
        last_resort=entry.last_resort and entry.rule == "process-crash",  # Any error says more.
        cost=1 if entry.last_resort else 2,
    )


def node_phrase(message: LogMessage, *, starts: bool = False) -> str:
    """Such as 'the Add node "a"', or "a node"."""
    noun = f"{message.values['op']} node" if "op" in message.values else "node"
    article = "the" if message.names or "op" in message.values else "a"
    phrase = f"{article.title() if starts else article} {noun}"
    return f"{phrase} {quoted(message.names[0])}" if message.names else phrase


def _filled(texts: str | list[str], fields: dict[str, str]) -> str:
    """The first of the texts for which the message gives every field."""
    texts = [texts] if isinstance(texts, str) else texts
    text = next((one for one in texts if fields.keys() >= set(FIELD.findall(one))), texts[-1])
    return FIELD.sub(lambda found: fields.get(found[1], "a name"), text)
