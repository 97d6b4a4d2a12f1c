"""What changed since an earlier report."""

from typing import Literal

from ortdoctor.schema.base import Name, Prose, Record

Effect = Literal["better", "worse", "neutral"]


class Change(Record):
    subject: Prose
    before: Prose
    after: Prose
    effect: Effect


class BaselineComparison(Record):
    name: Name
    changes: list[Change]
