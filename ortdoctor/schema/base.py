"""The base of every stored record, and the kinds of text that one can hold."""

from typing import Annotated, Literal

import msgspec

Basis = Literal["static", "predicted", "measured"]

# --redact goes by these marks, so every field that can hold the user's text must carry one.
Name = Annotated[str, msgspec.Meta(extra={"text": "name"})]
"""Taken whole from the user's model or log: a node, tensor, dimension, file or metadata entry."""
Operator = Annotated[str, msgspec.Meta(extra={"text": "operator"})]
"""An operator type or domain. Public ones are not private; custom ones are."""
Prose = Annotated[str, msgspec.Meta(extra={"text": "prose"})]
"""Our own words. Names stand in double quotes (see `words.quoted`), and code in backticks."""
Foreign = Annotated[str, msgspec.Meta(extra={"text": "foreign"})]
"""Another program's words, which can hold names and paths anywhere."""
Argument = Annotated[str, msgspec.Meta(extra={"text": "argument"})]
"""One word of an ortdoctor command line, not yet quoted for a shell."""

Dimension = int | Name | None
"""A size, the name of a free dimension, or None for a free dimension without a name."""
Shapes = dict[Name, list[int]]


class Record(msgspec.Struct):
    """Stored reports must open in every later release, so a new field needs a default."""
