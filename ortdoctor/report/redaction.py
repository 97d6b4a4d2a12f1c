"""Replaces every name from the user's model or log, by the marks in `schema.base`."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import PurePosixPath

from msgspec.structs import replace

from ortdoctor.report.texts import with_texts
from ortdoctor.report.vocabulary import TOKEN, is_public, is_public_operator
from ortdoctor.schema.report import Report
from ortdoctor.words import QUOTED, quoted

_FILE_SUFFIX = re.compile(r"(?:\.fixed)?\.(?:onnx(?:\.data|_data)?|data|npz|json|log|txt|html)$")
_AXIS = re.compile(r"(.+)(\[\d+\])", re.DOTALL)
_ASSIGNMENT = re.compile(r"(.+)(=[\d,x]*)", re.DOTALL)
_FOREIGN_QUOTE = re.compile(r"""(?<!\w)(['"])(.+?)\1(?!\w)""")
_IN_QUOTES = re.compile(f"({QUOTED})")
_NOT_NAMES = ("", "?", "-1")


def redacted(report: Report) -> Report:
    """The same report, in which each name has one stand-in throughout."""
    return replace(with_texts(report, cache(_Redactor(report).rewrite)), redacted=True)


class _Redactor:
    def __init__(self, report: Report) -> None:
        self._stand_ins: dict[str, str] = {}
        self._counts: Counter[str] = Counter()
        self._names: set[str] = set()
        self._machine_words: set[str] = set()
        with_texts(report, self._note_name)
        if report.environment:
            with_texts(report.environment, self._note_machine_words)
        for kind, name in _roles(report):
            self._name(name, kind)

    def rewrite(self, text: str, mark: str) -> str:
        by_mark = {
            "name": self._name,
            "operator": self._operator,
            "prose": self._prose,
            "foreign": self._foreign,
            "argument": self._argument,
        }
        return by_mark[mark](text) if mark in by_mark else text

    def _note_name(self, text: str, mark: str) -> str:
        if mark == "name":
            self._names.add(text)
        elif mark == "operator":
            self._operator(text)
        return text

    def _note_machine_words(self, text: str, mark: str) -> str:
        if mark == "plain":
            self._machine_words.update(TOKEN.findall(text))
        return text

    def _name(self, name: str, kind: str = "name") -> str:
        if name in _NOT_NAMES:
            return name
        if axis := _AXIS.fullmatch(name):
            return self._stand_in(axis[1], kind) + axis[2]
        if (suffix := _FILE_SUFFIX.search(name)) and suffix.start():
            stem = PurePosixPath(name[: suffix.start()]).name
            return self._stand_in(f"{stem}.", "file" if kind == "name" else kind) + suffix[0]
        return self._stand_in(name, kind)

    def _stand_in(self, name: str, kind: str) -> str:
        if name not in self._stand_ins:
            self._counts[kind] += 1
            self._stand_ins[name] = kind if kind == "model" else f"{kind}_{self._counts[kind]}"
        return self._stand_ins[name]

    def _operator(self, name: str) -> str:
        return name if is_public_operator(name) else self._stand_in(name, "custom")

    def _prose(self, text: str) -> str:
        parts = _IN_QUOTES.split(text)
        parts[1::2] = [quoted(self._name(_unquoted(part))) for part in parts[1::2]]
        parts[::2] = [self._words(part) for part in parts[::2]]
        return "".join(parts)

    def _foreign(self, text: str) -> str:
        parts = _FOREIGN_QUOTE.split(text)
        parts[::3] = [self._unquoted_foreign(part) for part in parts[::3]]
        for index in range(1, len(parts), 3):
            quote, name = parts[index : index + 2]
            public = name not in self._names and all(map(is_public_operator, TOKEN.findall(name)))
            parts[index + 1] = (name if public else self._name(name)) + quote
        return "".join(parts)

    def _unquoted_foreign(self, text: str) -> str:
        """Known names go first and whole, even those that are made of ordinary words."""
        names = [name for name in self._names if name in text and re.search(r"[^\W\d]", name)]
        if not names:
            return self._words(text)
        choices = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
        parts = re.split(rf"(?<![\w/.])({choices})(?![\w/]|\.\w)", text)
        parts[::2], parts[1::2] = map(self._words, parts[::2]), map(self._name, parts[1::2])
        return "".join(parts)

    def _words(self, text: str) -> str:
        return TOKEN.sub(lambda found: self._word(found[0]), text)

    def _word(self, word: str) -> str:
        # A dimension named "width" is also an ordinary word of the sentence.
        ordinary = word.isdigit() or word == "a" or (word.isalpha() and len(word) > 1)
        public = word in self._machine_words or is_public(word)
        return word if public and (ordinary or word not in self._names) else self._name(word)

    def _argument(self, text: str) -> str:
        if text.startswith("--"):
            flag, equals, value = text.partition("=")
            return self._words(flag) + equals + self._argument(value)
        if (pair := _ASSIGNMENT.fullmatch(text)) and text not in self._names:
            return self._name(pair[1]) + pair[2]
        is_name = (text in self._names and not text.isdigit()) or _FILE_SUFFIX.search(text)
        return self._name(text) if is_name else self._words(text)


def _roles(report: Report) -> Iterator[tuple[str, str]]:
    """The names whose stand-ins should say what they are."""
    if model := report.model:
        yield "model", model.name
        yield from (("input", tensor.name) for tensor in model.inputs)
        yield from (("output", tensor.name) for tensor in model.outputs)
        yield from (("dim", dimension.label) for dimension in model.free_dimensions)


def _unquoted(text: str) -> str:
    with suppress(ValueError):
        return str(json.loads(text))
    return text
