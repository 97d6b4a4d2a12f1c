"""How far two correct runs of a model may be apart, by the precision in which it computes."""

from collections.abc import Sequence
from typing import NamedTuple

from ortdoctor.comparing.agreement import output_errors, worst_error
from ortdoctor.comparing.reference import Reference
from ortdoctor.model.graph import Graph
from ortdoctor.model.operator_kinds import FLOAT_COUNTERPARTS
from ortdoctor.schema.outputs import OutputError

_MARGIN = 5


class Rounding(NamedTuple):
    label: str
    allowed: float
    """A relative error up to this is rounding in any model."""
    nudge: float
    """The share by which inputs and biases are moved, to see how much this model magnifies."""


SINGLE = Rounding("float32", 1e-3, 1e-5)
HALF = Rounding("float16", 0.05, 2**-11)
# One flipped rounding flips others, so two correct kernels end up as far apart as each is from
# the float model.
QUANTIZED = Rounding("quantized", 0.25, 2**-11)


def rounding_of(graph: Graph) -> Rounding:
    if any(node.op_type in FLOAT_COUNTERPARTS for _, node in graph.walk()):
        return QUANTIZED
    values = (v for g in graph.graphs() for v in (*g.values.values(), *g.constants.values()))
    return HALF if any(value.dtype in ("float16", "bfloat16") for value in values) else SINGLE


def beyond_rounding(
    errors: Sequence[OutputError], reference: Reference, rounding: Rounding
) -> OutputError | None:
    """The worst error that is far more than a nudge does to the reference. Raises WorkerError."""
    large = [error for error in errors if error.of_worst_part > rounding.allowed]
    if not large:
        return None
    nudged = output_errors(reference.outputs, reference.nudged_outputs(rounding.nudge))
    noise = {error.name: error.of_worst_part for error in nudged}
    large = [error for error in large if error.of_worst_part > _MARGIN * noise[error.name]]
    return worst_error(large) if large else None
