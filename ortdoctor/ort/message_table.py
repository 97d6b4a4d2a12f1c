"""Reads the table of ORT's messages in rules/messages/, and finds a text's row in it."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property

import msgspec

from ortdoctor.bundled import MESSAGES
from ortdoctor.schema.finding import Severity

FIELD = re.compile(r"<(\w+)>")
_GAP = " ... "
_SAMPLE = 5  # Each wording has a fixed part that is longer.
_NAME, _LAST_NAME = r".{0,500}?", r"[^\s'\"`]{0,500}[^\s'\"`.,;)]"
_NUMBER = r"-?\d{1,20}"
# For each field, the value that it fills and its form. Any other field is a number.
_FIELDS = {
    "name": ("name", _NAME),
    "node": ("name", _NAME),
    "tensor": ("name", _NAME),
    "locale": ("name", r"[\w.@-]*"),
    "ep": ("provider", r"\w{1,40}ExecutionProvider"),
    "provider": ("provider", r"\b\w{1,40}|(?<=_)\w{1,40}"),
    "cuda_library": ("library", r"\b(?:lib)?cu\w{1,40}\.(?:so[.\d]{0,12}|dll)"),
    "op": ("op", r"\w{1,80}"),
    "domain": ("domain", r"[\w.-]{0,80}"),
    "type": ("type", r"\w{1,20}"),
    "wanted": ("wanted", r"\w{1,20}"),
    "shape": ("shape", r"[\d,-]{0,200}"),
    "target": ("target", r"[\d,-]{0,200}"),
    "runtime": ("runtime", r"(?:GLIBC|GLIBCXX|CXXABI)_[\d.]{1,12}"),
    "ignored": ("", r"[\d.,-]{0,200}"),
}


class Entry(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """One kind of message. docs/triage.md describes the fields."""

    says: list[str]
    rule: str
    source: str
    also: str = ""
    near: str = ""
    unless: str = ""
    cause: str | list[str] = ""
    cure: str | list[str] = ""
    severity: Severity = "error"
    provider: str = ""
    harmless: bool = False
    last_resort: bool = False
    replaces: list[str] = []
    live: bool = False

    def names_a(self, field: str) -> bool:
        return any(f"<{field}>" in text for text in self.says)


@dataclass(frozen=True)
class Wording:
    """One way in which ORT words a kind of message."""

    kind: str
    entry: Entry
    text: str

    @cached_property
    def keys(self) -> list[str]:
        """Its fixed parts without their spaces, the longest first."""
        parts = FIELD.sub(_GAP, self.text).split(_GAP)
        return sorted((part.replace(" ", "") for part in parts), key=len, reverse=True)

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        """All that is not ORT's own words is in a group. A wrapped line can lose its spaces."""
        parts = FIELD.split(self.text)
        ends_in_field = len(parts) > 1 and not parts[-1]
        for at in range(1, len(parts), 2):
            value, form = _FIELDS.get(parts[at], (parts[at], _NUMBER))
            if form == _NAME and ends_in_field and at == len(parts) - 2:
                form = _LAST_NAME
            parts[at] = f"(?P<{value}>{form})" if value else f"({form})"
        parts[::2] = ["(.{0,400}?)".join(map(_loose, part.split(_GAP))) for part in parts[::2]]
        before = r"(?<![1-9])(?<!\d0)" if self.text[0].isdigit() else ""
        return re.compile(before + "".join(parts), re.DOTALL)

    def is_meant(self, text: str, context: Iterable[str]) -> bool:
        also, near, unless = self.entry.also, self.entry.near, self.entry.unless
        if (also and not re.search(also, text)) or (unless and re.search(unless, text)):
            return False
        return not near or any(re.search(near, line) for line in (text, *context))


@cache
def table() -> dict[str, Entry]:
    """In the order in which they are tried."""
    files = sorted(MESSAGES.glob("*.toml"))
    parts = (msgspec.toml.decode(file.read_bytes(), type=dict[str, Entry]) for file in files)
    return {kind: entry for part in parts for kind, entry in part.items()}


def look_up(text: str, context: Iterable[str] = ()) -> tuple[Wording, re.Match[str]] | None:
    """`context` is the lines around it."""
    for wording in possible_wordings(text):
        if (found := wording.pattern.search(text)) and wording.is_meant(text, context):
            return wording, found
    return None


def possible_wordings(text: str) -> Iterator[Wording]:
    """A quick test, so that most lines of a long log meet no pattern."""
    dense = "".join(text.split())
    index = _index()
    samples = {dense[at : at + _SAMPLE] for at in range(0, len(dense), 2)}
    likely = dict(row for sample in index.keys() & samples for row in index[sample])
    in_order = (wording for _, wording in sorted(likely.items()))
    return (wording for wording in in_order if all(key in dense for key in wording.keys))


@cache
def _index() -> dict[str, list[tuple[int, Wording]]]:
    """Each wording and its rank, under two samples of it. One starts at an even place in a text."""
    rows = table().items()
    wordings = (Wording(kind, entry, text) for kind, entry in rows for text in entry.says)
    index: dict[str, list[tuple[int, Wording]]] = {}
    for rank, wording in enumerate(wordings):
        for at in (0, 1):
            index.setdefault(wording.keys[0][at : at + _SAMPLE], []).append((rank, wording))
    return index


def _loose(words: str) -> str:
    return r"\s{0,3}".join(map(re.escape, words.split(" ")))
