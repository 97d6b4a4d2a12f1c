"""What every oracle answers."""

from typing import NamedTuple


class Placed(NamedTuple):
    cpu_nodes: list[tuple[str, str]]
    """Each one's operator and name."""
    memcpy_count: int
    partition_count: int | None = None
    reasons: dict[str, str] | None = None
    """The provider's own words, by node name."""
