"""Newer operators, written with older ones.

ONNX defines most of them as functions, and those bodies are inlined instead. These have no body,
or one that ONNX Runtime would not fuse back into a single kernel.
"""

import math

import onnx_ir as ir

from ortdoctor.fixes.opset.site import Adapters, Blocked, Site

_HALVES = (ir.DataType.FLOAT16, ir.DataType.BFLOAT16)


def _mean(site: Site, value: ir.Value, axes: list[int]) -> ir.Value:
    if site.opset >= 18:
        return site.add("ReduceMean", value, site.constant(axes))
    return site.add("ReduceMean", value, axes=axes)


def _normalized(site: Site, value: ir.Value, axes: list[int], *, centre: bool = True) -> ir.Value:
    widen = site.dtype() in _HALVES and site.attribute("stash_type", 1) == ir.DataType.FLOAT
    dtype = ir.DataType.FLOAT if widen else site.dtype()
    if widen:
        value = site.add("Cast", value, to=dtype)
    if centre:
        value = site.add("Sub", value, _mean(site, value, axes))
    variance = _mean(site, site.add("Pow", value, site.constant(2, dtype)), axes)
    epsilon = site.constant(site.attribute("epsilon", 1e-5), dtype)
    value = site.add("Div", value, site.add("Sqrt", site.add("Add", variance, epsilon)))
    return site.add("Cast", value, to=site.dtype()) if widen else value


def _layer_norm(site: Site) -> None:
    if site.uses_output(1):
        raise Blocked("also returns its statistics, for which there is no adapter")
    axis = site.attribute("axis", -1)
    axes = list(range(axis if axis < 0 else axis - site.rank(), 0))
    centre = site.node.op_type == "LayerNormalization"
    result = site.add("Mul", _normalized(site, site.operand(0), axes, centre=centre), site.input(1))
    site.replace(site.add("Add", result, bias) if (bias := site.input(2)) else result)


def _group_norm(site: Site) -> None:
    """Opset 21 scales each channel, where the deprecated opset 18 scales each group."""
    groups, x = site.attribute("num_groups"), site.operand(0)
    grouped = _normalized(site, site.add("Reshape", x, site.constant([0, groups, -1])), [-1])
    if site.opset == 20:
        grouped = site.add("Reshape", grouped, site.add("Shape", x))
        grouped = site.add("Reshape", grouped, site.constant([0, 0, -1]))
    scale, bias = (site.add("Reshape", site.input(i), site.constant([-1, 1])) for i in (1, 2))
    result = site.add("Add", site.add("Mul", grouped, scale), bias)
    site.replace(site.add("Reshape", result, site.add("Shape", x)))


def _gelu(site: Site) -> None:
    def number(value: float) -> ir.Value:
        return site.constant(value, site.dtype())

    x = site.operand(0)
    if site.attribute("approximate") == "tanh":
        cubic = site.add("Mul", site.add("Pow", x, number(3)), number(0.044715))
        inner = site.add("Mul", site.add("Add", x, cubic), number(math.sqrt(2 / math.pi)))
        gate = site.add("Tanh", inner)
    else:
        gate = site.add("Erf", site.add("Div", x, number(math.sqrt(2))))
    half = site.add("Mul", x, number(0.5))
    site.replace(site.add("Mul", half, site.add("Add", gate, number(1))))


def _trilu(site: Site) -> None:
    x, shape = site.operand(0), site.add("Shape", site.input(0))

    def indices(axis: int) -> ir.Value:
        length = site.add("Gather", shape, site.constant(axis))
        return site.add("Range", site.constant(0), length, site.constant(1))

    diagonals = site.add("Sub", indices(-1), site.add("Unsqueeze", indices(-2), site.constant([1])))
    relation = "GreaterOrEqual" if site.attribute("upper", 1) else "LessOrEqual"
    kept = site.add(relation, diagonals, site.input(1) or site.constant(0))
    if site.dtype() == ir.DataType.BOOL:  # ORT has no Where for booleans.
        site.replace(site.add("And", kept, x))
    else:
        site.replace(site.add("Where", kept, x, site.constant(0, site.dtype())))


def _cast_like(site: Site) -> None:
    site.replace(site.add("Cast", site.input(0), to=site.dtype(1)))


SPELT_OUT: Adapters = {
    ("Trilu", 14): _trilu,
    ("CastLike", 15): _cast_like,
    ("LayerNormalization", 17): _layer_norm,
    ("GroupNormalization", 18): _group_norm,
    ("Gelu", 20): _gelu,
    ("GroupNormalization", 21): _group_norm,
    ("RMSNormalization", 23): _layer_norm,
}
