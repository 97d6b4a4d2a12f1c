"""Adapters to the opset below, for operators whose meaning or form changed.

An operator that is not listed means the same in both, once its operands are moved and its new
attributes and inputs are unused.
"""

import numpy as np
import onnx_ir as ir

from ortdoctor.fixes.opset.operands import REDUCTIONS
from ortdoctor.fixes.opset.site import Adapter, Adapters, Blocked, Site

INT64_MAX = 2**63 - 1


def _allowing(attribute: str, *values: str) -> Adapter:
    """For an attribute that gained values. The first of the old ones is the default."""
    return lambda site: site.require(attribute, *values)


def _softmax(site: Site) -> None:
    """Opset 12 flattens the input from `axis` on, so only the last axis means the same."""
    axis = site.attribute("axis", -1)
    if axis == -1 or axis == site.rank() - 1:
        site.set_attribute("axis", axis)
        return
    order = list(range(site.rank()))
    order[axis], order[-1] = order[-1], order[axis]
    swapped = site.add("Transpose", site.input(0), perm=order)
    result = site.add(site.node.op_type, swapped, axis=site.rank() - 1)
    site.replace(site.add("Transpose", result, perm=order))


def _reduction(site: Site) -> None:
    axes = site.constant_input(1, "`axes`")
    if not site.take_attribute("noop_with_empty_axes") or (axes is not None and axes.size):
        return
    if site.node.op_type not in ("ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceProd"):
        raise Blocked(f"reduces over no axes, which opset {site.opset} cannot")
    site.replace(site.add("Identity", site.input(0)))


def _reshape(site: Site) -> None:
    if not site.take_attribute("allowzero"):
        return
    shape = site.known(1)
    if shape is None:
        site.caveat = "A Reshape lost `allowzero`, which matters only if it gets an empty tensor."
    elif not shape.all():
        raise Blocked(f"makes an empty tensor with `allowzero`, which opset {site.opset} lacks")


def _shape(site: Site) -> None:
    start, end = site.take_attribute("start", 0), site.take_attribute("end", INT64_MAX)
    if (start, end) != (0, INT64_MAX):
        whole = site.add("Shape", site.input(0))
        site.replace(site.add("Slice", whole, site.constant([start]), site.constant([end])))


def _split(site: Site) -> None:
    """`num_outputs` lets the last part be smaller; without it the parts must be equal."""
    if (count := site.take_attribute("num_outputs")) is None:
        return
    shape, axis = site.operand(0).shape, site.attribute("axis", 0)
    if shape is not None and isinstance(length := shape[axis], int):
        part = -(-length // count)
        site.set_input(1, site.constant([part] * (count - 1) + [length - part * (count - 1)]))
        return
    total = site.add("Gather", site.add("Shape", site.input(0)), site.constant([axis]))
    others = site.constant([count - 1])
    size = site.add("Div", site.add("Add", total, others), site.constant([count]))
    last = site.add("Sub", total, site.add("Mul", size, others))
    site.set_input(1, site.add("Concat", *[size] * (count - 1), last, axis=0))


def _spread(site: Site, values: ir.Value, positions: list[int], rest: ir.Value) -> ir.Value:
    return site.add("ScatterElements", rest, site.constant(positions), values)


def _pad_axes(site: Site) -> None:
    if (axes := site.constant_input(3, "`axes`")) is None:
        return
    rank = site.rank()
    positions = [*(axes % rank), *(axes % rank + rank)]
    if (pads := site.known(1)) is None:
        site.set_input(1, _spread(site, site.operand(1), positions, site.constant([0] * 2 * rank)))
    else:
        full = np.zeros(2 * rank, np.int64)
        full[positions] = pads
        site.set_input(1, site.constant(full))
    site.set_input(3, None)


def _resize_axes(site: Site) -> None:
    if (axes := site.take_attribute("axes")) is None:
        return
    site.require("keep_aspect_ratio_policy", "stretch")
    if site.attribute("coordinate_transformation_mode") == "tf_crop_and_resize":
        raise Blocked(f"crops along `axes`, which opset {site.opset} lacks")
    positions = [axis % site.rank() for axis in axes]
    if sizes := site.input(3):
        site.set_input(3, _spread(site, sizes, positions, site.add("Shape", site.input(0))))
    else:
        ones = site.constant([1] * site.rank(), ir.DataType.FLOAT)
        site.set_input(2, _spread(site, site.operand(2), positions, ones))


def _resize_required_inputs(site: Site) -> None:
    for position in (1, 2):
        if site.input(position) is None:
            site.set_input(position, site.constant([], ir.DataType.FLOAT))


def _resize_scales_only(site: Site) -> None:
    """Opset 10 resizes asymmetrically by scales, and rounds down when it enlarges."""
    scales = site.constant_input(2, "`scales`")
    mode, rounding = site.attribute("mode", "nearest"), site.take_attribute("nearest_mode")
    asymmetric = site.take_attribute("coordinate_transformation_mode") == "asymmetric"
    enlarges = scales is not None and scales.size and scales.min() >= 1
    if not (
        asymmetric and enlarges and (mode == "linear" or (mode, rounding) == ("nearest", "floor"))
    ):
        raise Blocked(f"samples in a way that opset {site.opset} lacks")
    site.set_input(1, site.input(2))
    site.node.resize_inputs(2)


def _slice_steps(site: Site) -> None:
    if (steps := site.constant_input(4, "`steps`")) is not None and (steps == 1).all():
        site.set_input(4, None)


def _quantization_axis(site: Site) -> None:
    scale = site.operand(1).shape
    if scale is None or any(size != 1 for size in scale):
        raise Blocked(f"has a scale for each channel, which opset {site.opset} lacks")
    site.take_attribute("axis")


def _quantized_type(site: Site) -> None:
    if (dtype := site.take_attribute("output_dtype")) and site.input(2) is None:
        if (shape := site.operand(1).shape) is None or not shape.is_static():
            raise Blocked("has a scale of unknown shape")
        site.set_input(2, site.constant(np.zeros(shape.numpy()), ir.DataType(dtype)))


def _pow(site: Site) -> None:
    if site.dtype(1) != site.dtype():
        site.set_input(1, site.add("Cast", site.input(1), to=site.dtype()))


def _integer_extreme(site: Site) -> None:
    """Min, Max and Clip take integers only from opset 12."""
    if site.operand(0).dtype is None or not site.dtype().is_integer():
        return
    bounds = {"Min": ["Less"], "Max": ["Greater"], "Clip": ["Greater", "Less"]}[site.node.op_type]
    result = site.add("Identity", site.input(0))
    for position, other in enumerate(site.node.inputs[1:]):
        if other is not None:
            wins = site.add(bounds[position % len(bounds)], result, other)
            result = site.add("Where", wins, result, other)
    site.replace(result)


def _constant(site: Site) -> None:
    if "value" not in site.node.attributes and "sparse_value" not in site.node.attributes:
        tensor = ir.convenience.get_const_tensor(site.node.outputs[0])
        site.node.attributes.clear()
        site.set_attribute("value", tensor)


def _dropout(site: Site) -> None:
    if site.constant_input(2, "`training_mode`"):
        raise Blocked(f"is in training mode, which opset {site.opset} lacks")
    site.set_input(2, None)
    site.take_attribute("seed")


def _gemm(site: Site) -> None:
    if site.input(2) is None:
        site.set_input(2, site.constant([0], site.dtype()))


def _gemm_rank(site: Site) -> None:
    if (shape := site.operand(0).shape) is not None and len(shape) != 2:
        raise Blocked(f"multiplies a tensor that is no matrix, which opset {site.opset} cannot")


def _roi_align(site: Site) -> None:
    mode = site.take_attribute("coordinate_transformation_mode", "half_pixel")
    if mode != "output_half_pixel":
        raise Blocked(f"uses half-pixel coordinates, which opset {site.opset} lacks")


def _grid_sample(site: Site) -> None:
    if site.rank() != 4:
        raise Blocked(f"is not two-dimensional, as opset {site.opset} requires")
    mode = site.attribute("mode", "linear")
    site.set_attribute("mode", {"linear": "bilinear", "cubic": "bicubic"}.get(mode, mode))


def _dft(site: Site) -> None:
    if site.input(2) is None:
        site.set_attribute("axis", site.rank() - 2)


def _mod(site: Site) -> None:
    if site.dtype().is_floating_point() and not site.attribute("fmod"):
        raise Blocked(f"floors floats, which opset {site.opset} cannot")


def _hamming(site: Site) -> None:
    raise Blocked(f"has other coefficients at opset {site.opset}")


def _drop_saturation(site: Site) -> None:
    """These attributes act on 8-bit floats alone, which the check of types catches."""
    site.take_attribute("saturate" if site.opset < 19 else "round_mode")


def non_negative_axes(site: Site) -> None:
    """Opset 11 brought negative axes to nearly every operator."""
    if (axis := site.attribute("axis", 0)) < 0:
        rank = site.rank() + (site.node.op_type == "OneHot")
        site.set_attribute("axis", axis + rank)
    if min(axes := site.attribute("axes", ()), default=0) < 0:
        rank = site.rank() + (len(axes) if site.node.op_type == "Unsqueeze" else 0)
        site.set_attribute("axes", [axis % rank for axis in axes])


_SCATTERS = ("ScatterElements", "ScatterND")
_COORDINATES = ("half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric")

DOWN: Adapters = {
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
