"""AveragePool, for which ORT has another kernel from opset 19 on.

The two differ on a window that reaches beyond the padding, if padding counts. The newer kernel
leaves that part out of the divisor. The older one counts it: always without `ceil_mode`, and with
it in some releases, such as 1.22.
"""

from typing import NamedTuple

import onnx_ir as ir

from ortdoctor.edit.opset.node_edit import Blocked, NodeEdit
from ortdoctor.edit.queries import size


class _Axis(NamedTuple):
    length: int | None
    kernel: int
    stride: int
    before: int
    after: int

    def may_overhang(self, ceil_mode: bool) -> bool:
        """Without `ceil_mode`, ORT still makes one window of an input shorter than the kernel."""
        room = (self.length or 1) + self.before + self.after - self.kernel
        is_uneven = room % self.stride != 0 if self.length else self.stride > 1
        return is_uneven and (ceil_mode or room < 0)


def average_pool_down(edit: NodeEdit) -> None:
    if not (axes := _axes_if_kernels_differ(edit)):
        return
    before, after = [axis.before for axis in axes], [axis.after for axis in axes]
    if not any(before + after):
        edit.take_attribute("count_include_pad")
        return
    # `ceil_mode` drops a window that starts in the padding, but not once that is part of the input.
    if edit.attribute("ceil_mode") and any(a.after and a.after + a.stride > a.kernel for a in axes):
        raise Blocked(f"counts its padding with `ceil_mode`, as opset {edit.opset} does otherwise")
    padded = edit.op("Pad", edit.input(0), edit.constant([0, 0, *before, 0, 0, *after]))
    for name in ("pads", "count_include_pad", "dilations"):
        edit.take_attribute(name)
    # Without the two Negs, ORT would fuse the Pad back into the pool.
    edit.replace(edit.op("Neg", edit.like(edit.node, edit.op("Neg", padded))))


def average_pool_up(edit: NodeEdit) -> None:
    if not (axes := _axes_if_kernels_differ(edit)):
        return
    if edit.attribute("ceil_mode"):
        raise Blocked(
            "has `ceil_mode` and `count_include_pad`, on which ORT's releases disagree "
            f"before opset {edit.opset}"
        )
    real = ir.DataType.FLOAT
    lengths = edit.op("Cast", edit.op("Shape", edit.input(0), start=2), to=real)
    padded = edit.op("Add", lengths, edit.constant([a.before + a.after for a in axes], real))
    shares = edit.op("Div", padded, edit.constant([axis.kernel for axis in axes], real))
    covered = edit.op("ReduceProd", edit.op("Min", shares, edit.constant(1, real)))
    pooled = edit.like(edit.node, edit.input(0))
    edit.replace(edit.op("Mul", pooled, edit.op("CastLike", covered, pooled)))


def _axes_if_kernels_differ(edit: NodeEdit) -> list[_Axis]:
    kernel = edit.attribute("kernel_shape")
    count = len(kernel)
    strides, pads = edit.attribute("strides", [1] * count), edit.attribute("pads", [0] * 2 * count)
    lengths = [size(edit.operand(0), 2 + axis) for axis in range(count)]
    axes = list(map(_Axis, lengths, kernel, strides, pads[:count], pads[count:]))
    if edit.attribute("auto_pad", "").startswith("SAME"):
        if any(axis.stride > axis.kernel for axis in axes):
            raise Blocked(f"may pad by a negative amount, which opset {edit.opset} does otherwise")
        return []
    overhangs = any(axis.may_overhang(bool(edit.attribute("ceil_mode"))) for axis in axes)
    is_dense = set(edit.attribute("dilations", [1])) == {1}  # If not, it blocks in any case.
    return axes if overhangs and is_dense and edit.attribute("count_include_pad") else []
