"""Finds the user's names in a text, in a time that does not grow with their number."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

_START = re.compile(r"(?<!\w)\S|[^\w\s]")
_JOINED = re.compile(r"\w\w")
_HAS_WORD = re.compile(r"[^\W\d]")


class Names:
    def __init__(self, names: Iterable[str]) -> None:
        self._names = set(names)
        self._lengths: defaultdict[str, set[int]] = defaultdict(set)
        for name in filter(_HAS_WORD.search, self._names):  # A number would match every size.
            self._lengths[name[0]].add(len(name))

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def spans(self, text: str) -> Iterator[tuple[int, int]]:
        """Wherever one stands as whole words. They can overlap."""
        for first in _START.finditer(text):
            for length in self._lengths.get(first[0], ()):
                start, end = first.start(), first.start() + length
                whole = end <= len(text) and not _JOINED.match(text, end - 1)
                if whole and text[start:end] in self._names:
                    yield start, end
