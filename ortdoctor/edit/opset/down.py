"""OpsetAdapters to the opset below, for operators whose meaning or form changed.

An operator that is not listed means the same in both, once its operands are moved and its new
attributes and inputs are unused.
"""

import numpy as np
import onnx_ir as ir

from ortdoctor.edit.opset.node_edit import Blocked, NodeEdit, OpsetAdapter, OpsetAdapters
from ortdoctor.edit.opset.operands import REDUCTIONS

INT64_MAX = 2**63 - 1


def _allowing(attribute: str, *values: str) -> OpsetAdapter:
    """For an attribute that gained values. The first of the old ones is the default."""
    return lambda edit: edit.require(attribute, *values)


def _softmax(edit: NodeEdit) -> None:
    """Opset 12 flattens the input from `axis` on, so only the last axis means the same."""
    axis = edit.attribute("axis", -1)
    if axis == -1 or axis == edit.rank() - 1:
        edit.set_attribute("axis", axis)
        return
    order = list(range(edit.rank()))
    order[axis], order[-1] = order[-1], order[axis]
    swapped = edit.op("Transpose", edit.input(0), perm=order)
    result = edit.op(edit.node.op_type, swapped, axis=edit.rank() - 1)
    edit.replace(edit.op("Transpose", result, perm=order))


def _reduction(edit: NodeEdit) -> None:
    axes = edit.constant_input(1, "`axes`")
    if not edit.take_attribute("noop_with_empty_axes") or (axes is not None and axes.size):
        return
    if edit.node.op_type not in ("ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceProd"):
        raise Blocked(f"reduces over no axes, which opset {edit.opset} cannot")
    edit.replace(edit.op("Identity", edit.input(0)))


def _reshape(edit: NodeEdit) -> None:
    if not edit.take_attribute("allowzero"):
        return
    shape = edit.known(1)
    if shape is None:
        edit.caveat = "A Reshape lost `allowzero`, which matters only if it gets an empty tensor."
    elif not shape.all():
        raise Blocked(f"makes an empty tensor with `allowzero`, which opset {edit.opset} lacks")


def _shape(edit: NodeEdit) -> None:
    start, end = edit.take_attribute("start", 0), edit.take_attribute("end", INT64_MAX)
    if (start, end) != (0, INT64_MAX):
        whole = edit.op("Shape", edit.input(0))
        edit.replace(edit.op("Slice", whole, edit.constant([start]), edit.constant([end])))


def _split(edit: NodeEdit) -> None:
    """`num_outputs` lets the last part be smaller; without it the parts must be equal."""
    if (count := edit.take_attribute("num_outputs")) is None:
        return
    shape, axis = edit.operand(0).shape, edit.attribute("axis", 0)
    if shape is not None and isinstance(length := shape[axis], int):
        part = -(-length // count)
        edit.set_input(1, edit.constant([part] * (count - 1) + [length - part * (count - 1)]))
        return
    total = edit.op("Gather", edit.op("Shape", edit.input(0)), edit.constant([axis]))
    others = edit.constant([count - 1])
    size = edit.op("Div", edit.op("Add", total, others), edit.constant([count]))
    last = edit.op("Sub", total, edit.op("Mul", size, others))
    edit.set_input(1, edit.op("Concat", *[size] * (count - 1), last, axis=0))


def _spread(edit: NodeEdit, values: ir.Value, positions: list[int], rest: ir.Value) -> ir.Value:
    return edit.op("ScatterElements", rest, edit.constant(positions), values)


def _pad_axes(edit: NodeEdit) -> None:
    if (axes := edit.constant_input(3, "`axes`")) is None:
        return
    rank = edit.rank()
    positions = [*(axes % rank), *(axes % rank + rank)]
    if (pads := edit.known(1)) is None:
        edit.set_input(1, _spread(edit, edit.operand(1), positions, edit.constant([0] * 2 * rank)))
    else:
        full = np.zeros(2 * rank, np.int64)
        full[positions] = pads
        edit.set_input(1, edit.constant(full))
    edit.set_input(3, None)


def _resize_axes(edit: NodeEdit) -> None:
    if (axes := edit.take_attribute("axes")) is None:
        return
    edit.require("keep_aspect_ratio_policy", "stretch")
    if edit.attribute("coordinate_transformation_mode") == "tf_crop_and_resize":
        raise Blocked(f"crops along `axes`, which opset {edit.opset} lacks")
    positions = [axis % edit.rank() for axis in axes]
    if sizes := edit.input(3):
        edit.set_input(3, _spread(edit, sizes, positions, edit.op("Shape", edit.input(0))))
    else:
        ones = edit.constant([1] * edit.rank(), ir.DataType.FLOAT)
        edit.set_input(2, _spread(edit, edit.operand(2), positions, ones))


def _resize_required_inputs(edit: NodeEdit) -> None:
    for position in (1, 2):
        if edit.input(position) is None:
            edit.set_input(position, edit.constant([], ir.DataType.FLOAT))


def _resize_scales_only(edit: NodeEdit) -> None:
    """Opset 10 resizes asymmetrically by scales, and rounds down when it enlarges."""
    scales = edit.constant_input(2, "`scales`")
    mode, rounding = edit.attribute("mode", "nearest"), edit.take_attribute("nearest_mode")
    asymmetric = edit.take_attribute("coordinate_transformation_mode") == "asymmetric"
    enlarges = scales is not None and scales.size and scales.min() >= 1
    if not (
        asymmetric and enlarges and (mode == "linear" or (mode, rounding) == ("nearest", "floor"))
    ):
        raise Blocked(f"samples in a way that opset {edit.opset} lacks")
    edit.set_input(1, edit.input(2))
    edit.node.resize_inputs(2)


def _slice_steps(edit: NodeEdit) -> None:
    if (steps := edit.constant_input(4, "`steps`")) is not None and (steps == 1).all():
        edit.set_input(4, None)


def _quantization_axis(edit: NodeEdit) -> None:
    scale = edit.operand(1).shape
    if scale is None or any(size != 1 for size in scale):
        raise Blocked(f"has a scale for each channel, which opset {edit.opset} lacks")
    edit.take_attribute("axis")


def _quantized_type(edit: NodeEdit) -> None:
    if (dtype := edit.take_attribute("output_dtype")) and edit.input(2) is None:
        if (shape := edit.operand(1).shape) is None or not shape.is_static():
            raise Blocked("has a scale of unknown shape")
        edit.set_input(2, edit.constant(np.zeros(shape.numpy()), ir.DataType(dtype)))


def _pow(edit: NodeEdit) -> None:
    if edit.dtype(1) != edit.dtype():
        edit.set_input(1, edit.op("Cast", edit.input(1), to=edit.dtype()))


def _integer_extreme(edit: NodeEdit) -> None:
    """Min, Max and Clip take integers only from opset 12."""
    if edit.operand(0).dtype is None or not edit.dtype().is_integer():
        return
    bounds = {"Min": ["Less"], "Max": ["Greater"], "Clip": ["Greater", "Less"]}[edit.node.op_type]
    result = edit.op("Identity", edit.input(0))
    for position, other in enumerate(edit.node.inputs[1:]):
        if other is not None:
            wins = edit.op(bounds[position % len(bounds)], result, other)
            result = edit.op("Where", wins, result, other)
    edit.replace(result)


def _constant(edit: NodeEdit) -> None:
    if "value" not in edit.node.attributes and "sparse_value" not in edit.node.attributes:
        tensor = ir.convenience.get_const_tensor(edit.node.outputs[0])
        edit.node.attributes.clear()
        edit.set_attribute("value", tensor)


def _dropout(edit: NodeEdit) -> None:
    if edit.constant_input(2, "`training_mode`"):
        raise Blocked(f"is in training mode, which opset {edit.opset} lacks")
    edit.set_input(2, None)
    edit.take_attribute("seed")


def _gemm(edit: NodeEdit) -> None:
    if edit.input(2) is None:
        edit.set_input(2, edit.constant([0], edit.dtype()))


def _gemm_rank(edit: NodeEdit) -> None:
    if (shape := edit.operand(0).shape) is not None and len(shape) != 2:
        raise Blocked(f"multiplies a tensor that is no matrix, which opset {edit.opset} cannot")


def _roi_align(edit: NodeEdit) -> None:
    mode = edit.take_attribute("coordinate_transformation_mode", "half_pixel")
    if mode != "output_half_pixel":
        raise Blocked(f"uses half-pixel coordinates, which opset {edit.opset} lacks")


def _grid_sample(edit: NodeEdit) -> None:
    if edit.rank() != 4:
        raise Blocked(f"is not two-dimensional, as opset {edit.opset} requires")
    mode = edit.attribute("mode", "linear")
    edit.set_attribute("mode", {"linear": "bilinear", "cubic": "bicubic"}.get(mode, mode))


def _dft(edit: NodeEdit) -> None:
    if edit.input(2) is None:
        edit.set_attribute("axis", edit.rank() - 2)


def _mod(edit: NodeEdit) -> None:
    if edit.dtype().is_floating_point() and not edit.attribute("fmod"):
        raise Blocked(f"floors floats, which opset {edit.opset} cannot")


def _hamming(edit: NodeEdit) -> None:
    raise Blocked(f"has other coefficients at opset {edit.opset}")


def _drop_saturation(edit: NodeEdit) -> None:
    """These attributes act on 8-bit floats alone, which the check of types catches."""
    edit.take_attribute("saturate" if edit.opset < 19 else "round_mode")


def non_negative_axes(edit: NodeEdit) -> None:
    """Opset 11 brought negative axes to nearly every operator."""
    if (axis := edit.attribute("axis", 0)) < 0:
        rank = edit.rank() + (edit.node.op_type == "OneHot")
        edit.set_attribute("axis", axis + rank)
    if min(axes := edit.attribute("axes", ()), default=0) < 0:
        rank = edit.rank() + (len(axes) if edit.node.op_type == "Unsqueeze" else 0)
        edit.set_attribute("axes", [axis % rank for axis in axes])


_SCATTERS = ("ScatterElements", "ScatterND")
_COORDINATES = ("half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric")

DOWN: OpsetAdapters = {
    ("Slice", 10): _slice_steps,
    ("Gemm", 11): _gemm,
    ("Resize", 11): _resize_scales_only,
    ("Constant", 12): _constant,
    ("Dropout", 12): _dropout,
    ("Pow", 12): _pow,
    **{(op_type, 12): _integer_extreme for op_type in ("Min", "Max", "Clip")},
    **{(op_type, 13): _softmax for op_type in ("Softmax", "LogSoftmax", "Hardmax")},
    **{(op_type, 13): _quantization_axis for op_type in ("QuantizeLinear", "DequantizeLinear")},
    ("ReduceSum", 13): _reduction,
    ("Resize", 13): _resize_required_inputs,
    ("Reshape", 14): _reshape,
    ("Shape", 15): _shape,
    ("RoiAlign", 16): _roi_align,
    **{(op_type, 18): _reduction for op_type in REDUCTIONS},
    **{(op_type, 18): _allowing("reduction", "none", "add", "mul") for op_type in _SCATTERS},
    ("Pad", 18): _pad_axes,
    ("Resize", 18): _resize_axes,
    ("Split", 18): _split,
    ("Cast", 19): _drop_saturation,
    ("Pad", 19): _allowing("mode", "constant", "reflect", "edge"),
    ("Resize", 19): _allowing(
        "coordinate_transformation_mode", *_COORDINATES, "tf_crop_and_resize"
    ),
    ("DFT", 20): _dft,
    ("GridSample", 20): _grid_sample,
    ("QuantizeLinear", 21): _quantized_type,
    ("Cast", 24): _drop_saturation,
    ("Mod", 28): _mod,
    ("Gemm", 29): _gemm_rank,
    ("HammingWindow", 29): _hamming,
    **{(op, 29): _allowing("reduction", "none", "add", "mul", "max", "min") for op in _SCATTERS},
}
