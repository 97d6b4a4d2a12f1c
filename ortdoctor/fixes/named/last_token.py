"""Makes a decoder give logits for the last token alone, which is all that generation reads."""

import onnx_ir as ir
from onnx import ModelProto

from ortdoctor.edit.editor import Editor
from ortdoctor.edit.queries import operand
from ortdoctor.edit.refusal import Refusal
from ortdoctor.edit.rows import on_chosen_rows, row_wise_region
from ortdoctor.fixes.fix import Applied, Draft, Option, named_fix
from ortdoctor.model.skeleton import Skeleton
from ortdoctor.model.walk import copy_of
from ortdoctor.words import quoted

_TOKENS, _END = -2, 2**62


def _logits(proto: ModelProto) -> int:
    """Its position among the outputs."""
    outputs = list(enumerate(proto.graph.output))
    for position, info in [one for one in outputs if "logits" in one[1].name.lower()] or outputs[
        :1
    ]:
        if len(info.type.tensor_type.shape.dim) == 3:
            return position
    raise Refusal("It has no output of logits with the shape [batch, tokens, vocabulary].")


def _cut_at_the_end(draft: Draft) -> int:
    """Returns the position of the output."""
    proto = copy_of(draft.skeleton.proto)
    info = proto.graph.output[position := _logits(proto)]
    info.type.tensor_type.shape.dim[_TOKENS].dim_value = 1
    others = [one for one in proto.graph.value_info if one.name != info.name]
    proto.graph.ClearField("value_info")
    proto.graph.value_info.extend(others)
    draft.skeleton = Skeleton(proto, draft.skeleton.data_folder)
    editor, graph = Editor(draft.edit()), draft.edit().graph
    whole = graph.outputs[position]
    name, whole.name = whole.name, editor.new_name(f"{whole.name}_of_all_tokens")
    graph.append(end := ir.node("Identity", [whole], outputs=[ir.val(name, whole.dtype)]))
    graph.outputs[position] = end.outputs[0]
    new = editor.replacing(end.outputs[0])
    new.commit(new.op("Slice", whole, [-1], [_END], [_TOKENS]))
    return position


@named_fix(
    "last-token",
    "Give logits for the last token alone",
    option=Option("last_token", "give a decoder's logits for the last token alone"),
    expected=_cut_at_the_end,
    for_prompts=True,
)
def keep_last_token(draft: Draft) -> Applied:
    position = _cut_at_the_end(draft)
    result = draft.edit().graph.outputs[position]
    cut = result.producer()
    assert cut is not None
    if not (region := row_wise_region(operand(cut, 0), cut, _TOKENS, takes_an_end=True)):
        raise Refusal("The logits do not come straight from a MatMul of the main graph.")
    new = Editor(draft.edit()).replacing(result)
    name = quoted(result.name or "")
    new.commit(on_chosen_rows(new, region, lambda v: new.op("Slice", v, [-1], [_END], [_TOKENS])))
    warning = f"{name} now has one token on its second axis. In a batch, pad on the left."
    return Applied(warnings=[warning])
