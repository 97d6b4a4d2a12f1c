"""Reads each session's placement out of a profile."""

import math
import re
from collections import Counter

from ortdoctor.ort.logs.record import COPY_OPERATORS, SessionRecord
from ortdoctor.ort.profile_events import EVENT_START, NodeRun, Trace, TraceReader
from ortdoctor.schema.placement import Copy, CpuNode

# A profile is one array of events, so the start of another array is another session.
_ARRAY_START = re.compile(r'\[(?=\s*\{\s*"(?:cat|args|pid|name|ph|ts|dur)"\s*:)')
_LARGEST_SHAPE_TENSOR = 16
_LONGEST_EVENT = 1_000_000


class ProfileReader:
    """Takes a text block by block. It can hold several profiles, joined end to end."""

    def __init__(self) -> None:
        self._readers = [TraceReader()]
        self._held = ""

    def read(self, block: str) -> None:
        # A console breaks lines within JSON's strings too, and JSON needs no line end anywhere.
        text = self._held + block.replace("\n", "")
        cut = _start_of_last_event(text)
        self._parse(text[:cut])
        self._held = text[cut:]

    def records(self) -> list[SessionRecord]:
        self._parse(self._held)
        traces = (reader.trace() for reader in self._readers)
        return [_record(t) for t in traces if t.kernels or t.runs or t.load_us is not None]

    def _parse(self, text: str) -> None:
        first, *others = _ARRAY_START.split(text)
        self._readers[-1].read(first)
        for other in others:
            self._readers.append(TraceReader())
            self._readers[-1].read(other)


def _start_of_last_event(text: str) -> int:
    """It may go on in the next block. With it goes the bracket, if it is a profile's first."""
    starts = EVENT_START.finditer(text, max(0, len(text) - _LONGEST_EVENT))
    last = max((found.start() for found in starts), default=len(text))
    before = text[:last].rstrip("{ \t")
    return len(before.removesuffix("["))


def _record(trace: Trace) -> SessionRecord:
    # Subgraphs can repeat a name, so the node's number in its graph is part of what it is.
    nodes = list({(k.name, k.op_type, k.index): k for k in trace.kernels}.values())
    copies = [kernel for kernel in nodes if kernel.op_type in COPY_OPERATORS]
    work = [kernel for kernel in nodes if kernel.op_type not in COPY_OPERATORS]
    return SessionRecord(
        "profile",
        node_counts=dict(Counter(kernel.provider for kernel in work if kernel.provider)),
        cpu_nodes=[_cpu_node(kernel) for kernel in work if kernel.provider == "cpu"],
        device=next((k.provider for k in nodes if k.provider not in ("cpu", "")), None),
        copies=[Copy(k.name, COPY_OPERATORS[k.op_type], k.output_bytes) for k in copies],
        memcpy_count=len(copies) if nodes else None,
        cut_off=trace.truncated and not trace.runs,
        trace=trace,
        names={kernel.name for kernel in nodes},
    )


def _cpu_node(kernel: NodeRun) -> CpuNode:
    """A profile gives no reasons, but a node that sees only a few numbers works on shapes."""
    sizes = [math.prod(shape) for shape in kernel.input_shapes + kernel.output_shapes]
    small = bool(sizes) and max(sizes) <= _LARGEST_SHAPE_TENSOR
    return CpuNode(kernel.name, kernel.op_type, "shape-arithmetic" if small else "unknown")
