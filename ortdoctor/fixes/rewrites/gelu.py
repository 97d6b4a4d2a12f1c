"""Spell GELU in the way that ORT fuses.

ONNX's Gelu operator is not used: it needs opset 20, and DirectML has no kernel for it.
"""

import math

import numpy as np
import onnx_ir as ir

from ortdoctor.fixes.rewrites.editing import ORT_DOMAIN, Editor, Replacement, for_each
from ortdoctor.fixes.rewrites.matching import (
    Array,
    operand,
    produced_by,
    sole_consumer,
    stored_tensor,
)
from ortdoctor.fixes.rewrites.probing import Spelling, erf, find_curve

_CUBIC = 0.044715
_SLOPE = math.sqrt(2 / math.pi)


def _exact(x: Array) -> Array:
    return np.asarray(x / 2 * (1 + erf(x / math.sqrt(2))))


def _approximate(x: Array) -> Array:
    return np.asarray(x / 2 * (1 + np.tanh(_SLOPE * (x + _CUBIC * x**3))))


@for_each("Erf", "Tanh")
def respell(bend: ir.Node, editor: Editor) -> None:
    exact = bend.op_type == "Erf"
    found = find_curve(bend, _exact if exact else _approximate)
    if found is None or _is_fused_already(bend, found):
        return
    new, x = editor.replacing(found.result), found.argument
    # From opset 20 ORT fuses the spelling below into the operator that DirectML lacks.
    if exact and editor.opset >= 20 and editor.target.allows_ort_operator("Gelu"):
        new.commit(new.op("Gelu", x, domain=ORT_DOMAIN))
    else:
        new.commit(_spell_out(x, exact, new))


def _spell_out(x: ir.Value, exact: bool, new: Replacement) -> ir.Value:
    if exact:
        gate = new.op("Erf", new.op("Div", x, math.sqrt(2)))
    else:
        cubic = new.op("Add", x, new.op("Mul", new.op("Pow", x, 3.0), _CUBIC))
        gate = new.op("Tanh", new.op("Mul", cubic, _SLOPE))
    return new.op("Mul", new.op("Mul", x, 0.5), new.op("Add", gate, 1.0))


def _is_fused_already(bend: ir.Node, found: Spelling) -> bool:
    add = sole_consumer(bend.outputs[0], "Add")
    product = add and sole_consumer(add.outputs[0], "Mul")
    if product is None or any(stored_tensor(value) is not None for value in product.inputs):
        return False
    if bend.op_type == "Erf":
        return produced_by(operand(bend, 0), "Div") is not None
    return product.outputs[0] is found.result and any(n.op_type == "Pow" for n in found.nodes)
