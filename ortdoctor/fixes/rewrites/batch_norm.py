"""Write the scales and shifts that cannot be folded as one BatchNormalization.

ORT runs that in its blocked layout, whereas for an Add with a constant it reorders the whole
tensor, and then reorders it back for the next Conv.
"""

import numpy as np
import onnx_ir as ir

from ortdoctor.fixes.rewrites.affine import Layout, chain_from, variable_of
from ortdoctor.fixes.rewrites.editing import Editor, for_each
from ortdoctor.fixes.rewrites.matching import is_op


@for_each("Mul", "Div", "Add", "Sub")
def gather(first: ir.Node, editor: Editor) -> None:
    source = variable_of(first)
    layout = Layout.of(source)
    if layout is None or layout.rank != 4 or not _is_near_conv(source):
        return
    if chain := chain_from(first, source, layout):
        zeros = np.zeros(layout.channel_count, np.float32)
        scale, shift = (zeros + part.astype(np.float32) for part in (chain.scale, chain.shift))
        new = editor.replacing(chain.result)
        # cuDNN refuses an epsilon of zero. With this variance the two add up to one.
        new.commit(
            new.op("BatchNormalization", source, scale, shift, zeros, zeros + 0.5, epsilon=0.5)
        )


def _is_near_conv(value: ir.Value) -> bool:
    """Whether a Conv is at most one activation away. ORT folds what directly follows a Conv."""
    producer = value.producer()
    return producer is not None and any(is_op(node, "Conv") for node in producer.predecessors())
