"""Rewrites every text in a record, according to its mark in `schema.base`."""

from collections.abc import Callable
from functools import cache
from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin

import msgspec

Rewrite = Callable[[str, str], str]
"""Takes a text and its mark, which is "plain" for an unmarked one."""

_R = TypeVar("_R", bound=msgspec.Struct)
_NESTED = "nested"


def with_texts(record: _R, rewrite: Rewrite) -> _R:
    changes = {
        name: _rewritten(getattr(record, name), key_mark, mark, rewrite)
        for name, key_mark, mark in _text_fields(type(record))
    }
    return msgspec.structs.replace(record, **changes)


def texts_of(record: msgspec.Struct, wanted: str) -> list[str]:
    """Every text that has this mark."""
    found = []

    def note(text: str, mark: str) -> str:
        if mark == wanted:
            found.append(text)
        return text

    with_texts(record, note)
    return found


def _rewritten(value: Any, key_mark: str | None, mark: str | None, rewrite: Rewrite) -> Any:
    if isinstance(value, str):
        return rewrite(value, mark) if mark else value
    if isinstance(value, msgspec.Struct):
        return with_texts(value, rewrite)
    if isinstance(value, list | tuple):
        return [_rewritten(item, key_mark, mark, rewrite) for item in value]
    if isinstance(value, dict):
        return {
            _rewritten(key, None, key_mark, rewrite): _rewritten(item, key_mark, mark, rewrite)
            for key, item in value.items()
        }
    return value


@cache
def _text_fields(kind: type[msgspec.Struct]) -> list[tuple[str, str | None, str | None]]:
    """Each field that can hold text, with the marks of its keys and of its values."""
    hints = {k: v for base in reversed(kind.__mro__) for k, v in _annotations(base).items()}
    marked = [(name, _key_mark(hints[name]), _mark(hints[name])) for name in kind.__struct_fields__]
    return [field for field in marked if field[1] or field[2]]


def _annotations(kind: type) -> dict[str, Any]:
    return getattr(kind, "__annotations__", {})


def _mark(hint: Any) -> str | None:
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is Annotated:
        return str(arguments[1].extra["text"])
    if origin is Literal:
        return None
    if origin is dict:
        return _mark(arguments[1])
    if origin:
        return next(filter(None, map(_mark, arguments)), None)
    if hint is str:
        return "plain"
    return _NESTED if issubclass(hint, msgspec.Struct) else None


def _key_mark(hint: Any) -> str | None:
    if get_origin(hint) is dict:
        return _mark(get_args(hint)[0])
    return next(filter(None, map(_key_mark, get_args(hint))), None)
