"""Resize and Upsample."""

import numpy as np
import onnx_ir as ir

from ortdoctor.edit.opset.node_edit import Blocked, NodeEdit

_ONLY_ENLARGES = "ortdoctor.only_enlarges"
_FLOAT = ir.DataType.FLOAT


def upsample_to_resize(edit: NodeEdit) -> None:
    edit.node.op_type = "Resize"
    edit.node.meta[_ONLY_ENLARGES] = True


def state_sampling(edit: NodeEdit) -> None:
    """Opset 10 rounds down along an axis that grows, and up along one that shrinks."""
    if edit.attribute("mode", "nearest") == "nearest":
        if (rounding := _rounding_at_10(edit, 1)) is None:
            edit.replace(_nearest_both_ways(edit))
            return
        edit.set_attribute("nearest_mode", rounding)
    edit.set_attribute("coordinate_transformation_mode", "asymmetric")
    edit.set_input(2, edit.input(1))
    edit.set_input(1, edit.constant([], _FLOAT))


def _rounding_at_10(edit: NodeEdit, position: int) -> str | None:
    """None unless all axes are known to round the same way."""
    scales = edit.known(position)
    if edit.node.meta.get(_ONLY_ENLARGES) or (scales is not None and (scales >= 1).all()):
        return "floor"
    return "ceil" if scales is not None and (scales <= 1).all() else None


def _nearest_both_ways(edit: NodeEdit) -> ir.Value:
    """Shrink, then enlarge.

    ORT only copies if no size changes, whatever the scales. So that the second step changes a size
    whenever the original does, it doubles the axes that shrank, and a third halves them.
    """
    result, no_region = edit.operand(0), edit.constant([], _FLOAT)
    for if_shrinking, otherwise, rounding in (
        (None, 1, "ceil"),
        (2, None, "floor"),
        (0.5, 1, "floor"),
    ):
        scales = _scales_with(edit, if_shrinking, otherwise)
        sampling = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": rounding}
        result = edit.like(edit.node, result, no_region, scales, **sampling)
    return result


def _scales_with(edit: NodeEdit, if_shrinking: float | None, otherwise: float | None) -> ir.Value:
    """The scales, with these in their place. None keeps a scale."""
    if (known := edit.known(1)) is not None:
        return edit.constant(np.where(known < 1, if_shrinking or known, otherwise or known), _FLOAT)
    scales = edit.operand(1)
    choices = (edit.constant(new, _FLOAT) if new else scales for new in (if_shrinking, otherwise))
    return edit.op("Where", edit.op("Less", scales, edit.constant(1, _FLOAT)), *choices)


def keep_only_scales(edit: NodeEdit) -> None:
    """Opset 10 resizes asymmetrically, by scales."""
    mode, rounding = edit.attribute("mode", "nearest"), edit.take_attribute("nearest_mode", "")
    asymmetric = edit.take_attribute("coordinate_transformation_mode") == "asymmetric"
    samples_alike = mode == "linear" or (mode, rounding) == ("nearest", _rounding_at_10(edit, 2))
    if _has_sizes(edit) or not (asymmetric and samples_alike):
        raise Blocked(f"samples in a way that opset {edit.opset} lacks")
    for name in ("cubic_coeff_a", "extrapolation_value"):
        edit.take_attribute(name)
    edit.set_input(1, edit.input(2))
    edit.node.resize_inputs(2)


def fill_required_inputs(edit: NodeEdit) -> None:
    for position in (1, 2):
        if edit.input(position) is None:
            edit.set_input(position, edit.constant([], _FLOAT))


def resize_all_axes(edit: NodeEdit) -> None:
    if (axes := edit.take_attribute("axes")) is None:
        return
    edit.require("keep_aspect_ratio_policy", "stretch")
    coordinates = edit.attribute("coordinate_transformation_mode")
    if coordinates == "tf_crop_and_resize":
        raise Blocked(f"crops along `axes`, which opset {edit.opset} lacks")
    positions = [axis % edit.rank() for axis in axes]
    if _has_sizes(edit):
        whole = edit.op("Shape", edit.input(0))
        sizes = edit.op("ScatterElements", whole, edit.constant(positions), edit.input(3))
        edit.set_input(3, sizes)
    else:
        edit.spread_input(2, positions, np.ones(edit.rank(), np.float32))


def _has_sizes(edit: NodeEdit) -> bool:
    sizes = edit.known(3)
    return edit.input(3) is not None and (sizes is None or sizes.size > 0)
