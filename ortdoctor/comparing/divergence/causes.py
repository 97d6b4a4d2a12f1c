"""Says how the nodes that compute a diverging tensor differ in the two files."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from onnx import helper
from onnx.defs import OpSchema

from ortdoctor.comparing.divergence.matching import AGREES, Traced
from ortdoctor.comparing.tracing import relative_error
from ortdoctor.edit.opset.schemas import schema_at
from ortdoctor.model.graph import Node
from ortdoctor.model.names import as_text
from ortdoctor.words import listed_names, quoted, shape_text, tallied

_VIEWS = ("Identity", "Dropout")


class Cause(NamedTuple):
    node: Node
    other: Node
    text: str = ""
    region: Sequence[Node] = ()
    """A's nodes since the last tensors that both have, if it cannot be told which is at fault."""


def cause_of(a: Traced, b: Traced, pairs: Mapping[str, str], one: str) -> Cause:
    olds, news = _region(a, one, set(pairs)), _region(b, pairs[one], set(pairs.values()))
    last = Cause(olds[-1], news[-1], region=olds[:-1])
    if len(olds) == len(news):
        causes = [_difference(a, b, pairs, *nodes) for nodes in zip(olds, news, strict=True)]
        if len(olds) == 1 or _types(olds) == _types(news):
            return next(filter(None, causes), last)
    if len(olds) == len(news) + 1:
        for index, node in enumerate(olds):
            rest = olds[:index] + olds[index + 1 :]
            if _types(rest) == _types(news):
                pairs_of_nodes = zip(rest, news, strict=True)
                if not any(_own_difference(a, b, *nodes) for nodes in pairs_of_nodes):
                    return Cause(node, news[-1], "B has no such node.")
    return last._replace(text=f"B computes it with {tallied(_types(news))}.")


def _region(side: Traced, name: str, paired: set[str]) -> list[Node]:
    nodes = side.parts.behind(
        [name], lambda read: read in paired or read not in side.parts.variable
    )
    return [node for node in nodes if node.op_type not in _VIEWS] or nodes


def _types(nodes: Sequence[Node]) -> list[str]:
    return [node.op_type for node in nodes]


def _difference(
    a: Traced, b: Traced, pairs: Mapping[str, str], old: Node, new: Node
) -> Cause | None:
    if found := _own_difference(a, b, old, new):
        return found
    expected = [pairs.get(name) for name in old.inputs if name in a.parts.variable]
    actual = [name for name in new.inputs if name in b.parts.variable]
    known = set(pairs.values())
    if None not in expected and known.issuperset(actual) and expected != actual:
        if sorted(map(str, expected)) == sorted(actual):
            return Cause(old, new, "In B, its inputs are in another order.")
        return Cause(old, new, f"In B, it reads {listed_names(actual)}.")
    if (
        [name in a.parts.variable for name in old.inputs]
        == [name in b.parts.variable for name in reversed(new.inputs)]
        != [name in b.parts.variable for name in new.inputs]
    ):
        return Cause(old, new, "In B, its inputs are in another order.")
    return None


def _own_difference(a: Traced, b: Traced, old: Node, new: Node) -> Cause | None:
    """In its operator, its attributes or its constants."""
    if old.op_type != new.op_type:
        return Cause(old, new, f"In B, it is {new.op_type}.")
    attributes = [_with_defaults(side, node) for side, node in ((a, old), (b, new))]
    for key in sorted(attributes[0].keys() | attributes[1].keys()):
        values = [found.get(key) for found in attributes]
        if _spelt(values[0]) != _spelt(values[1]):
            name = f"`{key}`" if _schema(a, old) else quoted(key)
            return Cause(
                old, new, f"Its {name} is {_spelt(values[0])} in A and {_spelt(values[1])} in B."
            )
    for one, other in zip(old.inputs, new.inputs, strict=False):
        if not one or not other or one in a.parts.variable or other in b.parts.variable:
            continue
        constants = a.parts.constant(one), b.parts.constant(other)
        if (error := relative_error(*constants)) <= _rounding(*constants):
            continue
        makers = a.maker(one), b.maker(other)
        if makers[0] and makers[1] and (earlier := _own_difference(a, b, makers[0], makers[1])):
            return earlier
        return Cause(old, new, f"Its constant {quoted(one)} {_change(*constants, error)}.")
    return None


def _rounding(*constants: np.ndarray) -> float:
    return 1e-3 if len({constant.dtype for constant in constants}) > 1 else AGREES / 10


def _change(old: np.ndarray, new: np.ndarray, error: float) -> str:
    """Without its values, which a report never holds."""
    if old.size != new.size:
        return f"is {shape_text(old.shape)} in A and {shape_text(new.shape)} in B"
    return f"differs by {100 * error:.3g}%" if old.dtype.kind == "f" and error < 100 else "differs"


def _schema(side: Traced, node: Node) -> OpSchema | None:
    return schema_at(node.op_type, side.parts.graph.opsets.get(node.domain, 1), node.domain)


def _with_defaults(side: Traced, node: Node) -> dict[str, Any]:
    schema = _schema(side, node)
    declared = schema.attributes if schema else {}
    defaults = {key: one.default_value for key, one in declared.items() if one.default_value.type}
    return {k: helper.get_attribute_value(v) for k, v in defaults.items()} | node.attributes


def _spelt(value: Any) -> str:
    if value is None:
        return "unset"
    if isinstance(value, bytes | str):
        return quoted(as_text(value))
    if isinstance(value, list):
        return (
            f"[{', '.join(map(_spelt, value))}]" if len(value) <= 8 else f"a list of {len(value):,}"
        )
    return f"{value:g}" if isinstance(value, int | float) else "a tensor"
