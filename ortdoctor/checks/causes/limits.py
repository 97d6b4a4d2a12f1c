"""The words for the sizes that a dimension takes, and for the node that fails."""

from ortdoctor.schema.causes import Culprit, SizeLimit
from ortdoctor.words import listed, listed_names, quoted, shape_text


def demands(limit: SizeLimit) -> str:
    """Completes "It must be". Empty if it takes every size that was tried."""
    parts = [f"equal to {listed_names(limit.equals)}"] if limit.equals else []
    if limit.only:
        parts.append(" or ".join(map(str, limit.only[:6])) + ", of the sizes tried")
    if limit.step > 1:
        above = f", plus {limit.remainder}" if limit.remainder else ""
        parts.append(f"a multiple of {limit.step}{above}")
    if limit.least:
        parts.append(f"at least {limit.least}")
    if limit.most:
        parts.append(f"at most {limit.most}{_of_table(limit.culprit, limit.most)}")
    others = [f"{quoted(name)} is {size}" for name, size in limit.depends_on.items()]
    return listed(parts) + (f", while {listed(others)}" if parts and others else "")


def broken(limit: SizeLimit) -> str:
    """A sentence on the size that was refused."""
    name, size = quoted(limit.dimension), limit.refused or 0
    in_range = (limit.least or 0) <= size <= (limit.most or size)
    if not size:
        return f"{name} is 0, and the model takes no empty input."
    if limit.only or limit.is_unequal or not in_range or (size - limit.remainder) % limit.step:
        return f"{name} is {size}, and must be {demands(limit)}."
    return f"{name} is {size}, which is too large. A larger `--budget` finds the exact limit."


def summary(limit: SizeLimit) -> str:
    tried = "" if limit.only or limit.most else f"tried from {limit.tried[0]} to {limit.tried[1]}"
    return "; ".join(filter(None, [demands(limit) or "no limit found", tried]))


def where(culprit: Culprit) -> str:
    return f"the {culprit.op_type} node {quoted(culprit.node)}"


def operands(culprit: Culprit | None) -> str:
    """A sentence that follows another, or nothing."""
    given = culprit.operands.items() if culprit else ()
    shapes = [f"{quoted(name)} {shape_text(shape)}" for name, shape in given]
    return f" That node gets {listed(shapes, 6)}." if shapes else ""


def _of_table(culprit: Culprit | None, most: int) -> str:
    if not (culprit and culprit.constant):
        return ""
    name, size = quoted(culprit.constant), culprit.constant_size
    if not culprit.is_table:
        return f", as the constant {name} holds {size}"
    if size == most:
        return f", the length of the table {name}"
    return f", as the table {name} has a length of {size}"
