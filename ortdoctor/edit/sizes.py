"""What is known of the small integer tensors that hold sizes, and of the shapes that they give."""

import math
import operator
from collections import Counter
from itertools import zip_longest

import onnx_ir as ir

Size = int | str
"""A number, or a symbol. Two axes have one symbol only if they are equal on every input."""
Sizes = list[Size | None]
"""A shape, or a tensor's elements, with None for what is unknown."""

_ARITHMETIC = {"Add": operator.add, "Sub": operator.sub, "Mul": operator.mul}
_SAME_ELEMENTS = ("Identity", "Reshape", "Squeeze", "Unsqueeze")


def elements_of_result(
    node: ir.Node, shape: Sizes | None, inputs: list[Sizes | None]
) -> Sizes | None:
    """For a result with at most one axis. `shape` is the first input's."""
    given, first = node.attributes, inputs[0] if inputs else None
    if node.op_type == "Shape" and shape is not None:
        return shape[given.get_int("start", 0) : given.get_int("end")]
    if first is None:
        return None
    is_widened = node.op_type == "Cast" and given.get_int("to") == ir.DataType.INT64
    if node.op_type in _SAME_ELEMENTS or is_widened:
        return first
    known = [elements for elements in inputs if elements is not None]
    if node.op_type == "Concat" and len(known) == len(inputs):
        return [element for elements in known for element in elements]
    operands = [numbers(elements) for elements in inputs[1:]]
    if node.op_type == "Gather" and (indices := operands[0]) is not None:
        in_range = all(-len(first) <= index < len(first) for index in indices)
        return [first[index] for index in indices] if in_range else None
    if (
        node.op_type == "Slice"
        and len(operands) >= 2
        and (starts := operands[0])
        and (ends := operands[1])
    ):
        return first[starts[0] : ends[0]] if operands[3:] in ([], [[1]]) else None
    if node.op_type in _ARITHMETIC and (left := numbers(first)) and (right := operands[0]):
        return (
            list(map(_ARITHMETIC[node.op_type], left, right)) if len(left) == len(right) else None
        )
    return None


def numbers(sizes: Sizes | None) -> list[int] | None:
    found = [size for size in sizes or () if isinstance(size, int)]
    return found if sizes is not None and len(found) == len(sizes) else None


def reshaped(shape: Sizes | None, target: Sizes, allows_zero: bool) -> Sizes:
    result: Sizes = []
    for axis, size in enumerate(target):
        copied = shape[axis] if shape and axis < len(shape) else None
        if size == 0 and not allows_zero:
            result.append(copied)
        elif isinstance(size, str) and not allows_zero:  # If it is zero, it copies the input's.
            result.append(size if shape is not None and copied in (size, None) else None)
        else:
            result.append(size)
    if -1 in result:
        others = [size for size in result if size != -1]
        result = [_quotient(shape, others) if size == -1 else size for size in result]
    return [None if isinstance(size, int) and size < 0 else size for size in result]


def _quotient(shape: Sizes | None, others: Sizes) -> Size | None:
    if shape is None or None in shape or None in others:
        return None
    symbols = Counter(size for size in shape if isinstance(size, str))
    symbols.subtract(size for size in others if isinstance(size, str))
    whole, part = (math.prod(s for s in side if isinstance(s, int)) for side in (shape, others))
    if not part or whole % part or min(symbols.values(), default=0) < 0:
        return None
    left = list(symbols.elements())
    if not left:
        return whole // part
    return left[0] if len(left) == 1 and whole == part else None


def broadcast(first: Sizes, second: Sizes) -> Sizes:
    pairs = zip_longest(reversed(first), reversed(second), fillvalue=1)
    return [_broadcast_size(*pair) for pair in pairs][::-1]


def _broadcast_size(first: Size | None, second: Size | None) -> Size | None:
    if first == second or second == 1:
        return first
    if first == 1:
        return second
    return next((size for size in (first, second) if isinstance(size, int)), None)


def common(first: Sizes | None, second: Sizes | None) -> Sizes | None:
    """What holds for a tensor that has either shape."""
    if first is None or second is None or len(first) != len(second):
        return None
    return [one if one == other else None for one, other in zip(first, second, strict=True)]
