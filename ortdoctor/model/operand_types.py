"""Which inputs of a node have types that its operator refuses, and the casts that are certain.

The rule and the repair both ask here.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from onnx import defs

from ortdoctor.words import listed

_ONNX_NAMES = {"float": "float32", "double": "float64"}
_TAKE_COUNTS = ("CumSum", "ReduceSum")
"""Frameworks sum truth values as int64."""
_CONDITIONS = ("Where", "If", "Compress")
_SHARE_A_FLOAT = ("Add", "Sub", "Mul", "Div", "Min", "Max", "Sum", "Where", "Concat", "Clip")
_COMPARISONS = ("Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual")


class WrongTypes(NamedTuple):
    problem: str
    """Completes a sentence that starts with the node."""
    casts: dict[int, str]
    """The type that each of these inputs must get. Empty if that is open to choice."""


def wrong_types(
    op_type: str, opset: int, dtypes: Sequence[str | None], scalars: Collection[int] = ()
) -> WrongTypes | None:
    """`dtypes` are numpy's names, or None if unknown. `scalars` are the single constants."""
    if not (formals := _formals(op_type, opset)):
        return None
    bound: dict[str, dict[int, str]] = defaultdict(dict)
    for position, dtype in enumerate(dtypes):
        name, symbol, allowed = formals[min(position, len(formals) - 1)]
        if dtype is None or "(" in dtype or not allowed:
            continue
        if dtype not in allowed:
            cast = _widened(op_type, dtype, allowed)
            problem = f"does not take {dtype} for its input `{name}`"
            return WrongTypes(problem, {position: cast} if cast else {})
        if symbol:
            bound[symbol][position] = dtype
    for given in bound.values():
        if len(kinds := list(dict.fromkeys(given.values()))) > 1:
            common = _common(op_type, given, scalars)
            casts = {at: common for at in given if common and given[at] != common}
            return WrongTypes(f"mixes {listed(kinds)}, where it needs one type", casts)
    return None


@cache
def _formals(op_type: str, opset: int) -> list[tuple[str, str, frozenset[str]]]:
    """Each input's name, the symbol of its type if that binds others, and the types allowed."""
    try:
        schema = defs.get_schema(op_type, opset)
    except defs.SchemaError:
        return []
    return [
        (
            formal.name,
            formal.type_str if formal.is_homogeneous else "",
            frozenset(
                _ONNX_NAMES.get(t[7:-1], t[7:-1]) for t in formal.types if t.startswith("tensor(")
            ),
        )
        for formal in schema.inputs
    ]


def _widened(op_type: str, dtype: str, allowed: frozenset[str]) -> str | None:
    is_integer = dtype.removeprefix("u") in ("int8", "int16", "int32")
    if (is_integer or (dtype == "bool" and op_type in _TAKE_COUNTS)) and "int64" in allowed:
        return "int64" if op_type in _TAKE_COUNTS or "float32" not in allowed else None
    return "bool" if "int" in dtype and allowed == {"bool"} and op_type in _CONDITIONS else None


def _common(op_type: str, given: dict[int, str], scalars: Collection[int]) -> str | None:
    """As PyTorch promotes: floats win over integers, and tensors over single constants."""
    if not all(dtype in np.sctypeDict for dtype in given.values()):
        return None
    floats = {at: dtype for at, dtype in given.items() if dtype.startswith("float")}
    if floats and op_type not in (*_SHARE_A_FLOAT, *_COMPARISONS):
        return None
    if not floats and op_type == "Div":  # PyTorch would divide them as floats.
        return None
    tensors = [dtype for at, dtype in floats.items() if at not in scalars]
    common = np.result_type(*(tensors or floats.values() or given.values()))
    return common.name if floats or common.kind in "iu" else None
