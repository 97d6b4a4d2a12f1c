"""Spell hard-swish and hard-sigmoid with HardSigmoid, which ORT runs in its blocked layout."""

from functools import partial

import onnx_ir as ir

from ortdoctor.edit.editor import Editor, Target
from ortdoctor.fixes.rewrites.applying import ARITHMETIC, matches, rewrite
from ortdoctor.model.patterns import find_clamped, hard_sigmoid, hard_swish


@rewrite("hard-swish", "Write hard-swish with HardSigmoid", operators=ARITHMETIC | {"Clip", "Min"})
def respell(model: ir.Model, target: Target) -> int:
    editor = Editor(model, target)
    for _, x, new in matches(editor, partial(find_clamped, hard_swish)):
        new.commit(new.op("Mul", x, new.op("HardSigmoid", x, alpha=1 / 6, beta=0.5)))
    for _, x, new in matches(editor, partial(find_clamped, hard_sigmoid)):
        new.commit(new.op("HardSigmoid", x, alpha=1 / 6, beta=0.5))
    return editor.change_count
