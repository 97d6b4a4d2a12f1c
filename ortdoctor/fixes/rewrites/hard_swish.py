"""Spell hard-swish and hard-sigmoid with HardSigmoid, which ORT runs in its blocked layout."""

import numpy as np
import onnx_ir as ir

from ortdoctor.fixes.rewrites.editing import Editor, for_each
from ortdoctor.fixes.rewrites.matching import Array
from ortdoctor.fixes.rewrites.probing import find_curve


def _hard_sigmoid(x: Array) -> Array:
    return np.clip(x / 6 + 0.5, 0, 1)


@for_each("Clip", "Min")
def respell(clamp: ir.Node, editor: Editor) -> None:
    swish = find_curve(clamp, lambda x: x * _hard_sigmoid(x))
    if found := swish or find_curve(clamp, _hard_sigmoid):
        new = editor.replacing(found.result)
        gate = new.op("HardSigmoid", found.argument, alpha=1 / 6, beta=0.5)
        new.commit(new.op("Mul", found.argument, gate) if swish else gate)
