"""Adapters to the opset above, for operators whose meaning changed or that were withdrawn."""

import onnx_ir as ir

from ortdoctor.fixes.opset.site import Adapters, Blocked, Site
from ortdoctor.fixes.opset.spelt_out import SPELT_OUT


def _softmax(site: Site) -> None:
    """Up to opset 12 the input is flattened from `axis` on."""
    x, axis = site.operand(0), site.attribute("axis", 1)
    if axis == -1 or (x.shape is not None and axis == len(x.shape) - 1):
        site.set_attribute("axis", -1)
        return
    flat = site.add(site.node.op_type, site.add("Flatten", x, axis=axis), axis=-1)
    site.replace(site.add("Reshape", flat, site.add("Shape", x)))


def _batch_norm(site: Site) -> None:
    site.require("spatial", 1)
    site.take_attribute("spatial")


def _upsample(site: Site) -> None:
    site.node.op_type = "Resize"


def _scatter(site: Site) -> None:
    site.node.op_type = "ScatterElements"


def _resize(site: Site) -> None:
    scales = site.known(1)
    if site.attribute("mode", "nearest") == "nearest":
        # Opset 10 rounds down along an axis that grows, and up along one that shrinks.
        shrinks = scales is not None and scales.min() < 1
        if scales is not None and shrinks and scales.max() > 1:
            raise Blocked(f"both enlarges and shrinks, which opset {site.opset} rounds otherwise")
        site.set_attribute("nearest_mode", "ceil" if shrinks else "floor")
    site.set_attribute("coordinate_transformation_mode", "asymmetric")
    site.set_input(2, site.input(1))
    site.set_input(1, site.constant([], ir.DataType.FLOAT))


def _split(site: Site) -> None:
    if site.input(1) is None:
        site.set_attribute("num_outputs", len(site.node.outputs))


def _roi_align(site: Site) -> None:
    site.set_attribute("coordinate_transformation_mode", "output_half_pixel")


def _grid_sample(site: Site) -> None:
    site.set_attribute("mode", site.attribute("mode", "linear").removeprefix("bi"))


def _dft(site: Site) -> None:
    site.set_attribute("axis", site.attribute("axis", 1))


def _hamming(site: Site) -> None:
    site.set_attribute("alpha", 25 / 46)
    site.set_attribute("beta", 21 / 46)


def _scan(site: Site) -> None:
    raise Blocked(f"has a batch axis, which opset {site.opset} lacks")


UP: Adapters = {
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
