"""The elements of the small tensors from which a graph computes its sizes."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from ortdoctor.memory.shape_rules import slices_of
from ortdoctor.memory.tensor import Call, Shape

SAME_ELEMENTS = frozenset({"Identity", "Reshape", "Squeeze", "Unsqueeze", "Flatten", "Dropout"})

_BY_ELEMENT: dict[str, Callable[..., Any]] = {
    "Abs": np.abs,
    "Add": np.add,
    "And": np.logical_and,
    "Cast": np.asarray,
    "Ceil": np.ceil,
    "Div": np.divide,  # The result's type then cuts off an integer's fraction.
    "Equal": np.equal,
    "Floor": np.floor,
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
    "Less": np.less,
    "LessOrEqual": np.less_equal,
    "Max": lambda *arrays: reduce(np.maximum, arrays),
    "Min": lambda *arrays: reduce(np.minimum, arrays),
    "Mod": np.mod,
    "Mul": np.multiply,
    "Neg": np.negative,
    "Not": np.logical_not,
    "Or": np.logical_or,
    "Pow": np.float_power,
    "Reciprocal": np.reciprocal,
    "Round": np.round,
    "Sqrt": np.sqrt,
    "Sub": np.subtract,
    "Where": np.where,
}
_OF_ALL: dict[str, Callable[..., Any]] = {
    "ReduceMax": np.max,
    "ReduceMin": np.min,
    "ReduceProd": np.prod,
    "ReduceSum": np.sum,
}


def elements_of(call: Call, index: int, shape: Shape, dtype: str) -> tuple[Any, ...] | None:
    """Of the node's output at `index`. None if they depend on the data."""
    op_type = call.node.op_type
    if op_type == "Shape":
        return call.shape()[call.get("start", 0) : call.get("end")]
    if op_type == "Size":
        return (call.operand(0).element_count,)
    if any(operand and operand.data is None for operand in call.operands):
        return None
    if op_type in SAME_ELEMENTS:
        return call.operand(0).data
    with np.errstate(all="ignore"):
        if (result := _computed(call, index, shape)) is None:
            return None
        return tuple(np.broadcast_to(result, shape).astype(dtype).ravel().tolist())


def _computed(call: Call, index: int, shape: Shape) -> Any:
    op_type, arrays = call.node.op_type, [operand.array() for operand in call.operands if operand]
    if op_type in _BY_ELEMENT:
        return _BY_ELEMENT[op_type](*arrays)
    if op_type in _OF_ALL and np.prod(shape) == 1:
        return _OF_ALL[op_type](arrays[0])
    match op_type:
        case "CastLike" | "Expand":
            return arrays[0]
        case "Clip":
            low, high = call.numbers(1) or (-np.inf,), call.numbers(2) or (np.inf,)
            return np.clip(arrays[0], call.get("min", low[0]), call.get("max", high[0]))
        case "Concat":
            return np.concatenate(arrays, call.axis(0))
        case "ConstantOfShape":
            return call.get("value").data[0] if call.get("value") else 0
        case "Gather":
            return np.take(arrays[0], arrays[1], call.axis(0))
        case "Range":
            return arrays[0] + arrays[2] * np.arange(shape[0])
        case "Slice":
            return arrays[0][slices_of(call)]
        case "Split":
            ends = np.cumsum(call.numbers(1, "split"))[:-1].tolist() or len(call.node.outputs)
            return np.split(arrays[0], ends, call.axis(0))[index]
        case "Transpose":
            return np.transpose(arrays[0], call.get("perm"))
    return None
