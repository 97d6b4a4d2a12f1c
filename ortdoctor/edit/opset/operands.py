"""Operands that were attributes until some opset, and are inputs from then on."""

from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from ortdoctor.edit.opset.node_edit import Blocked, NodeEdit

REDUCTIONS = tuple(
    f"Reduce{kind}"
    for kind in ("L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Prod", "SumSquare")
)


class Operand(NamedTuple):
    attribute: str
    position: int
    kind: str = "ints"
    """ints, int, one-int (a list of one), floats, float, or data (a float of the data's type)."""


MOVED: dict[tuple[str, int], tuple[Operand, ...]] = {
    ("Upsample", 9): (Operand("scales", 1, "floats"),),
    ("Slice", 10): (Operand("starts", 1), Operand("ends", 2), Operand("axes", 3)),
    ("TopK", 10): (Operand("k", 1, "one-int"),),
    ("Clip", 11): (Operand("min", 1, "data"), Operand("max", 2, "data")),
    ("Pad", 11): (Operand("pads", 1), Operand("value", 2, "data")),
    ("Dropout", 12): (Operand("ratio", 1, "float"),),
    ("Split", 13): (Operand("split", 1),),
    ("DFT", 20): (Operand("axis", 2, "int"),),
    **{(op_type, 13): (Operand("axes", 1),) for op_type in ("Squeeze", "Unsqueeze", "ReduceSum")},
    **{(op_type, 18): (Operand("axes", 1),) for op_type in REDUCTIONS},
}


def move_to_attributes(edit: NodeEdit) -> None:
    for name, position, kind in MOVED.get((edit.node.op_type, edit.opset + 1), ()):
        array = edit.constant_input(position, f"`{name}`")
        edit.set_input(position, None)
        if array is None or array.size == 0:
            continue
        if kind == "data" and not _fits_float32(array.item()):
            raise Blocked(f"has a `{name}` that opset {edit.opset} would round to float32")
        if kind in ("ints", "floats"):
            edit.set_attribute(name, array.ravel().tolist())
        else:
            edit.set_attribute(name, (int if kind.endswith("int") else float)(array.item()))


def _fits_float32(number: float) -> bool:
    with np.errstate(over="ignore"):
        return np.array_equal(float(np.float32(number)), number, equal_nan=True)


def move_to_inputs(edit: NodeEdit) -> None:
    for name, position, kind in MOVED.get((edit.node.op_type, edit.opset), ()):
        if (value := edit.take_attribute(name)) is None:
            continue
        dtype = ir.DataType.INT64 if "int" in kind else ir.DataType.FLOAT
        data = [value] if kind == "one-int" else value
        edit.set_input(position, edit.constant(data, edit.dtype() if kind == "data" else dtype))
