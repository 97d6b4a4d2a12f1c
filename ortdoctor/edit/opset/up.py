"""OpsetAdapters to the opset above, for operators whose meaning changed or that were withdrawn."""

import onnx_ir as ir

from ortdoctor.edit.opset.node_edit import Blocked, NodeEdit, OpsetAdapters
from ortdoctor.edit.opset.spelt_out import SPELT_OUT


def _softmax(edit: NodeEdit) -> None:
    """Up to opset 12 the input is flattened from `axis` on."""
    x, axis = edit.operand(0), edit.attribute("axis", 1)
    if axis == -1 or (x.shape is not None and axis == len(x.shape) - 1):
        edit.set_attribute("axis", -1)
        return
    flat = edit.op(edit.node.op_type, edit.op("Flatten", x, axis=axis), axis=-1)
    edit.replace(edit.op("Reshape", flat, edit.op("Shape", x)))


def _batch_norm(edit: NodeEdit) -> None:
    edit.require("spatial", 1)
    edit.take_attribute("spatial")


def _upsample(edit: NodeEdit) -> None:
    edit.node.op_type = "Resize"


def _scatter(edit: NodeEdit) -> None:
    edit.node.op_type = "ScatterElements"


def _resize(edit: NodeEdit) -> None:
    scales = edit.known(1)
    if edit.attribute("mode", "nearest") == "nearest":
        # Opset 10 rounds down along an axis that grows, and up along one that shrinks.
        shrinks = scales is not None and scales.min() < 1
        if scales is not None and shrinks and scales.max() > 1:
            raise Blocked(f"both enlarges and shrinks, which opset {edit.opset} rounds otherwise")
        edit.set_attribute("nearest_mode", "ceil" if shrinks else "floor")
    edit.set_attribute("coordinate_transformation_mode", "asymmetric")
    edit.set_input(2, edit.input(1))
    edit.set_input(1, edit.constant([], ir.DataType.FLOAT))


def _split(edit: NodeEdit) -> None:
    if edit.input(1) is None:
        edit.set_attribute("num_outputs", len(edit.node.outputs))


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
    ("Upsample", 10): _upsample,
    ("Resize", 11): _resize,
    ("Scatter", 11): _scatter,
    **{(op_type, 13): _softmax for op_type in ("Softmax", "LogSoftmax", "Hardmax")},
    ("RoiAlign", 16): _roi_align,
    ("Split", 18): _split,
    ("DFT", 20): _dft,
    ("GridSample", 20): _grid_sample,
    ("HammingWindow", 29): _hamming,
    ("GroupNormalization", 21): SPELT_OUT["GroupNormalization", 18],
}
