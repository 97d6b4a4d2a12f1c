"""Spell GELU in the way that ORT fuses.

ONNX's Gelu operator is not used: it needs opset 20, and DirectML has no kernel for it.
"""

import math

import onnx_ir as ir

from ortdoctor.edit.editor import ORT_DOMAIN, Editor, Replacement, Target
from ortdoctor.fixes.rewrites.applying import ARITHMETIC, matches, rewrite
from ortdoctor.model.patterns import GELU_CUBIC, GELU_SLOPE, find_gelu


@rewrite("gelu", "Fuse GELU", operators=ARITHMETIC | {"Erf", "Tanh"})
def respell(model: ir.Model, target: Target) -> int:
    editor = Editor(model, target)
    for found, x, new in matches(editor, find_gelu):
        exact = found.core.op_type == "Erf"
        # From opset 20 ORT fuses the spelling below into the operator that DirectML lacks.
        if exact and editor.opset >= 20 and target.allows_ort_operator("Gelu"):
            new.commit(new.op("Gelu", x, domain=ORT_DOMAIN))
        else:
            new.commit(_spell_out(x, exact, new))
    return editor.change_count


def _spell_out(x: ir.Value, exact: bool, new: Replacement) -> ir.Value:
    if exact:
        gate = new.op("Erf", new.op("Div", x, math.sqrt(2)))
    else:
        cubic = new.op("Add", x, new.op("Mul", new.op("Pow", x, 3.0), GELU_CUBIC))
        gate = new.op("Tanh", new.op("Mul", cubic, GELU_SLOPE))
    return new.op("Mul", new.op("Mul", x, 0.5), new.op("Add", gate, 1.0))
