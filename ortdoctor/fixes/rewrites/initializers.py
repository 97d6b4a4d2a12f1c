"""Make weights constant, and drop those that nothing reads."""

import onnx_ir as ir

from ortdoctor.edit.editor import Target
from ortdoctor.edit.inference import infer_shapes
from ortdoctor.edit.plain import drop_weights_from_inputs
from ortdoctor.fixes.rewrites.applying import rewrite


@rewrite(
    "constant-initializers",
    "Drop the weights from the inputs",
    any_opset=True,
    cures="initializers-as-inputs",
)
def make_constant(model: ir.Model, target: Target) -> int:
    count = len(drop_weights_from_inputs(model))
    if count:
        infer_shapes(model)  # Their values are known now.
    return count


@rewrite(
    "unused-initializers", "Remove unused initializers", any_opset=True, cures="unused-initializers"
)
def drop_unused(model: ir.Model, target: Target) -> int:
    count = 0
    for graph in model.graphs():
        for name, value in list(graph.initializers.items()):
            if not (value.uses() or value.is_graph_output() or value.is_graph_input()):
                del graph.initializers[name]
                count += 1
    return count
