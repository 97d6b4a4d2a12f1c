"""How many items a second each way of serving a model gives."""

from ortdoctor.schema.base import Prose, Record, Shapes


class ServingPoint(Record):
    """One session, whose callers each start a run as soon as their last one ends."""

    batch: int
    threads: int
    """The session's `intra_op_num_threads`."""
    concurrency: int
    """The callers."""
    items_per_s: float
    p95_ms: float
    """Of one run, so without the wait for a batch to fill or for a caller to be free."""
    median_ms: float
    run_count: int


class Throughput(Record, kw_only=True):
    provider: str
    best: ServingPoint | None
    """None if no point is within `--max-latency`."""
    points: list[ServingPoint]
    """In the order in which they were tried. The first has one caller and the smallest batch."""
    shapes: Shapes = {}
    """The inputs at the best point."""
    notes: list[Prose] = []
    """What limited the search."""
    software_device: bool = False
