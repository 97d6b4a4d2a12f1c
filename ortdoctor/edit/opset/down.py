"""OpsetAdapters to the opset below, for operators whose meaning or form changed.

An operator that is not listed means the same in both, once its operands are moved and its new
attributes and inputs are unused.
"""

import numpy as np
import onnx_ir as ir

from ortdoctor.edit.inference import shape_of
from ortdoctor.edit.opset.node_edit import Blocked, NodeEdit, OpsetAdapter, OpsetAdapters
from ortdoctor.edit.opset.operands import REDUCTIONS
from ortdoctor.edit.opset.pooling import average_pool_down
from ortdoctor.edit.opset.reshaping import drop_allowzero
from ortdoctor.edit.opset.resizing import fill_required_inputs, keep_only_scales, resize_all_axes
from ortdoctor.edit.opset.up import refuse_undefined_mask

INT64_MAX = 2**63 - 1
_FLOATS = (ir.DataType.FLOAT16, ir.DataType.FLOAT, ir.DataType.DOUBLE)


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


def _pad_axes(edit: NodeEdit) -> None:
    if (axes := edit.constant_input(3, "`axes`")) is None:
        return
    rank = edit.rank()
    edit.spread_input(1, [*(axes % rank), *(axes % rank + rank)], np.zeros(2 * rank, np.int64))
    edit.set_input(3, None)


def _unsqueeze(edit: NodeEdit) -> None:
    if (axes := edit.known(1)) is not None and not axes.size:
        edit.replace(edit.op("Identity", edit.input(0)))


def _slice_axes(edit: NodeEdit) -> None:
    if (axes := edit.known(3)) is not None and (axes < 0).any():
        edit.set_input(3, edit.constant(axes % edit.rank(), edit.dtype(3)))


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
    """Opset 11 has one type for both. A rounded exponent can change even the sign."""
    base, exponent = edit.dtype(), edit.dtype(1)
    if base == exponent or base not in _FLOATS:
        return
    known = edit.known(1)
    with np.errstate(over="ignore"):
        fits = known is not None and known.astype(base.numpy()).tolist() == known.tolist()
    if fits or np.can_cast(exponent.numpy(), base.numpy()):
        edit.set_input(1, edit.op("Cast", edit.input(1), to=base))
        return
    wide = ir.DataType.FLOAT if exponent == ir.DataType.FLOAT else ir.DataType.DOUBLE
    operands = [edit.op("Cast", value, to=wide) for value in edit.node.inputs]
    edit.replace(edit.op("Cast", edit.op("Pow", *operands), to=base))


def _without_broadcasting(edit: NodeEdit) -> None:
    """Sum, Mean, Min and Max broadcast only from opset 8."""
    first, *others = (edit.operand(position) for position in range(len(edit.node.inputs)))
    is_static = first.shape is not None and first.shape.is_static()
    if all(other is first or (is_static and other.shape == first.shape) for other in others):
        return
    if edit.node.op_type in ("Min", "Max"):
        raise Blocked(f"may broadcast, which opset {edit.opset} cannot")
    total = first
    for other in others:
        total = edit.op("Add", total, other)
    if edit.node.op_type == "Mean":
        total = edit.op("Div", total, edit.constant(len(others) + 1, edit.dtype()))
    edit.replace(total)


def _branches_of_one_shape(edit: NodeEdit) -> None:
    """Opset 10 takes what it knows of one branch's shape to hold for the other."""

    first, second = (
        list(map(shape_of, edit.attribute(name).outputs)) for name in ("then_branch", "else_branch")
    )
    if first != second or any(shape is None or None in shape for shape in first):
        raise Blocked(f"has branches that may differ in shape, which opset {edit.opset} refuses")


def _scan(edit: NodeEdit) -> None:
    raise Blocked(f"has no batch axis, which opset {edit.opset} requires")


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
    """The mask is all true from opset 12. Before that, ORT's is all false."""
    if edit.constant_input(2, "`training_mode`"):
        raise Blocked(f"is in training mode, which opset {edit.opset} lacks")
    edit.set_input(2, None)
    edit.set_input(1, None)  # The ratio only acts in training.
    edit.take_attribute("seed")
    if edit.uses_output(1):
        true, shape = ir.tensor(np.array([True])), edit.op("Shape", edit.input(0))
        edit.replace_output(1, edit.op("ConstantOfShape", shape, value=true))
    edit.node.resize_outputs(1)


def _clip_bounds(edit: NodeEdit) -> None:
    """Where the bounds cross, the upper one wins. ORT refuses that before opset 11."""
    low, high = edit.known(1), edit.known(2)
    if low is not None and high is not None and low > high:
        edit.set_input(1, edit.input(2))


def _gemm(edit: NodeEdit) -> None:
    if edit.input(2) is None:
        edit.set_input(2, edit.constant([0], edit.dtype()))


def _gemm_rank(edit: NodeEdit) -> None:
    if edit.rank() != 2:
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
    **{(op_type, 8): _without_broadcasting for op_type in ("Sum", "Mean", "Min", "Max")},
    ("Scan", 9): _scan,
    ("Dropout", 10): refuse_undefined_mask,
    ("Slice", 10): _slice_steps,
    ("Clip", 11): _clip_bounds,
    ("Gemm", 11): _gemm,
    ("If", 11): _branches_of_one_shape,
    ("Slice", 11): _slice_axes,
    ("Resize", 11): keep_only_scales,
    ("Constant", 12): _constant,
    ("Dropout", 12): _dropout,
    ("Pow", 12): _pow,
    **{(op_type, 12): _integer_extreme for op_type in ("Min", "Max", "Clip")},
    **{(op_type, 13): _softmax for op_type in ("Softmax", "LogSoftmax", "Hardmax")},
    **{(op_type, 13): _quantization_axis for op_type in ("QuantizeLinear", "DequantizeLinear")},
    ("ReduceSum", 13): _reduction,
    ("Resize", 13): fill_required_inputs,
    ("Unsqueeze", 13): _unsqueeze,
    ("Reshape", 14): drop_allowzero,
    ("Shape", 15): _shape,
    ("RoiAlign", 16): _roi_align,
    **{(op_type, 18): _reduction for op_type in REDUCTIONS},
    **{(op_type, 18): _allowing("reduction", "none", "add", "mul") for op_type in _SCATTERS},
    ("Pad", 18): _pad_axes,
    ("Resize", 18): resize_all_axes,
    ("Split", 18): _split,
    ("AveragePool", 19): average_pool_down,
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
