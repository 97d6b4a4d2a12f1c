"""Turns our sentences, with their quoted names and backticked code, into HTML or Markdown."""

import json
import re
from collections.abc import Callable

from ortdoctor.words import QUOTED, inert

_SPAN = re.compile(rf"({QUOTED}|`[^`]+`)")


def marked_up(text: str, plain: Callable[[str], str], code: Callable[[str], str]) -> str:
    """Pass each name and piece of code through `code`, and the rest through `plain`."""
    return "".join(
        code(inert(_content(part))) if index % 2 else plain(inert(part))
        for index, part in enumerate(_SPAN.split(text.replace("\n", " ")))
    )


def _content(span: str) -> str:
    if span.startswith('"') and len(span) > 2:
        try:
            return str(json.loads(span))
        except ValueError:
            return span
    return span[1:-1] or span
