"""Reads each session's placement out of a profile."""

import math
import re
from collections import Counter

from ortdoctor.ort.logs.record import COPY_OPERATORS, SessionRecord
from ortdoctor.ort.profile_events import NodeRun, Trace, parse_trace
from ortdoctor.schema.placement import Copy, CpuNode

# A profile is one array of events, so the start of another array is another session.
_ARRAY_START = re.compile(r'\[(?=\s*\{\s*"(?:cat|args|pid|name|ph|ts|dur)"\s*:)')
_LARGEST_SHAPE_TENSOR = 16
_SAMPLE_CHARACTERS = 100_000


def read_profiles(text: str) -> list[SessionRecord]:
    """One record for each profile in the text, which may be several joined end to end."""
    traces = map(_trace, _ARRAY_START.split(text))
    return [_record(t) for t in traces if t.kernels or t.runs or t.load_us is not None]


def _trace(text: str) -> Trace:
    trace = parse_trace(text)
    # A console breaks lines within JSON's strings too. If so, even the first events are damaged.
    start = text[:_SAMPLE_CHARACTERS]
    if trace.truncated and _kernel_count(start.replace("\n", "")) > _kernel_count(start):
        return parse_trace(text.replace("\n", ""))
    return trace


def _kernel_count(text: str) -> int:
    return len(parse_trace(text).kernels)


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
    )


def _cpu_node(kernel: NodeRun) -> CpuNode:
    """A profile gives no reasons, but a node that sees only a few numbers works on shapes."""
    sizes = [math.prod(shape) for shape in kernel.input_shapes + kernel.output_shapes]
    small = bool(sizes) and max(sizes) <= _LARGEST_SHAPE_TENSOR
    return CpuNode(kernel.name, kernel.op_type, "shape-arithmetic" if small else "unknown")
