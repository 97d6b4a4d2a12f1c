"""OpsetAdapters to the opset above, for operators whose meaning changed or that were withdrawn."""

from ortdoctor.edit.opset.bodies import refuse_masked_scores
from ortdoctor.edit.opset.node_edit import Blocked, NodeEdit, OpsetAdapters
from ortdoctor.edit.opset.pooling import average_pool_up
from ortdoctor.edit.opset.reshaping import constant_shape, reshaped
from ortdoctor.edit.opset.resizing import state_sampling, upsample_to_resize
from ortdoctor.edit.opset.spelt_out import SPELT_OUT
from ortdoctor.edit.queries import size


def _softmax(edit: NodeEdit) -> None:
    """Up to opset 12 the input is flattened from `axis` on."""
    x, axis = edit.operand(0), edit.attribute("axis", 1)
    if axis == -1 or (x.shape is not None and axis == len(x.shape) - 1):
        edit.set_attribute("axis", -1)
        return
    flat = edit.op(edit.node.op_type, edit.op("Flatten", x, axis=axis), axis=-1)
    kept = x.shape[:1] if x.shape is not None and axis == 1 else None
    if (sizes := constant_shape(kept, x.shape)) is None:
        edit.replace(reshaped(edit, flat, edit.op("Shape", x)))
    else:
        edit.replace(edit.op("Reshape", flat, edit.constant(sizes)))


def _batch_norm(edit: NodeEdit) -> None:
    edit.require("spatial", 1)
    edit.take_attribute("spatial")


def _batch_norm_mode(edit: NodeEdit) -> None:
    if any(value.name for value in edit.node.outputs[1:]):
        raise Blocked(f"is in training mode, which has other outputs at opset {edit.opset}")
    edit.node.resize_outputs(1)


def _scatter(edit: NodeEdit) -> None:
    edit.node.op_type = "ScatterElements"


def refuse_undefined_mask(edit: NodeEdit) -> None:
    if edit.uses_output(1):
        raise Blocked("returns its mask, which has no defined value before opset 12")
    edit.node.resize_outputs(1)


def _split(edit: NodeEdit) -> None:
    """With `num_outputs`, ORT 1.22 refuses an axis of length 0."""
    if edit.input(1) is not None:
        return
    axis, count = edit.attribute("axis", 0), len(edit.node.outputs)
    if size(edit.operand(0), axis):
        edit.set_attribute("num_outputs", count)
    else:
        lengths = edit.op("Gather", edit.op("Shape", edit.input(0)), edit.constant([axis] * count))
        edit.set_input(1, edit.op("Div", lengths, edit.constant(count)))


def _roi_align(edit: NodeEdit) -> None:
    edit.set_attribute("coordinate_transformation_mode", "output_half_pixel")


def _grid_sample(edit: NodeEdit) -> None:
    edit.set_attribute("mode", edit.attribute("mode", "linear").removeprefix("bi"))


def _dft(edit: NodeEdit) -> None:
    edit.set_attribute("axis", edit.attribute("axis", 1))


def _hamming(edit: NodeEdit) -> None:
    edit.set_attribute("alpha", 25 / 46)
    edit.set_attribute("beta", 21 / 46)


def _scan(edit: NodeEdit) -> None:
    raise Blocked(f"has a batch axis, which opset {edit.opset} lacks")


UP: OpsetAdapters = {
    ("BatchNormalization", 9): _batch_norm,
    ("Scan", 9): _scan,
    ("Upsample", 10): upsample_to_resize,
    ("Dropout", 10): refuse_undefined_mask,
    ("Resize", 11): state_sampling,
    ("Scatter", 11): _scatter,
    ("Dropout", 12): refuse_undefined_mask,
    **{(op_type, 13): _softmax for op_type in ("Softmax", "LogSoftmax", "Hardmax")},
    ("BatchNormalization", 14): _batch_norm_mode,
    ("RoiAlign", 16): _roi_align,
    ("Split", 18): _split,
    ("AveragePool", 19): average_pool_up,
    ("DFT", 20): _dft,
    ("GridSample", 20): _grid_sample,
    ("Attention", 25): refuse_masked_scores,
    ("HammingWindow", 29): _hamming,
    ("GroupNormalization", 21): SPELT_OUT["GroupNormalization", 18],
}
