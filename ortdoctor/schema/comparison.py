"""What `ortdoctor compare` found."""

from typing import Literal

from ortdoctor.schema.base import Name, Operator, Prose, Record
from ortdoctor.schema.measurement import Failure, Speedup
from ortdoctor.schema.outputs import NodeRef, OptimizerChange, OutputError


class Side(Record):
    model: Name
    sha256: str
    ort_version: str
    provider: str
    failure: Failure | None = None
    median_ms: float | None = None
    software_device: bool = False


class NodeError(NodeRef):
    """`node` is its name in A."""

    node_in_b: Name
    position: int
    """In execution order, out of `Comparison.node_count`."""
    error: float
    """The relative error of B's node on A's own inputs to it."""
    output_error: float | None = None
    """How far that alone moves A's outputs."""
    cause: Prose = ""
    """How the two nodes differ, if their files show it."""
    region: list[Name] = []
    """Nodes beside it that have no counterpart in B, and may be at fault instead."""


class CurvePoint(NodeRef):
    position: int
    """In execution order, out of `Comparison.node_count`."""
    error: float
    """Inherited and own together, estimated to about a tenth of its size."""
    own_error: float


class Difference(Record):
    """In the interface, the operators, the size or the placement."""

    subject: Prose
    a: Prose
    b: Prose


class OperatorTime(Record):
    op_type: Operator
    a_ms: float
    b_ms: float


class ModuleTime(Record):
    module: Name
    a_ms: float
    b_ms: float


class Comparison(Record, kw_only=True):
    verdict: Literal["equal", "close", "different", "inconclusive"]
    reason: Prose = ""
    """Why it is inconclusive."""
    max_error: float
    a: Side
    b: Side
    real_inputs: bool = False
    sample_count: int = 0
    failed_sample: Name = ""
    """The one on which a side failed, if it has a name."""
    outputs: list[OutputError] = []
    first_divergence: NodeError | None = None
    error_sources: list[NodeError] = []
    """The nodes that add most of the error, the worst first."""
    worse_node_by_node: bool = False
    """The nodes' errors add up to far more than the outputs show, as a whole run hides them."""
    optimizer: OptimizerChange | None = None
    optimizer_side: Literal["A", "B"] | None = None
    """Whose optimizations make the difference, if every node agrees without them."""
    curve: list[CurvePoint] = []
    node_count: int = 0
    matched_share: float | None = None
    """Of A's nodes, those whose result was found in B."""
    differences: list[Difference] = []
    speedup: Speedup | None = None
    """Above 1, B is faster."""
    operator_times: list[OperatorTime] = []
    module_times: list[ModuleTime] = []
    """Those whose time changed most."""
