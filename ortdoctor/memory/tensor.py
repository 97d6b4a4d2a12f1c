"""A tensor at given input sizes, and a node's view of its operands."""

import math
from typing import Any, NamedTuple

import numpy as np

from ortdoctor.model.graph import Node, bits_of

MOST_ELEMENTS = 64
"""The values of a larger tensor are not followed."""

Shape = tuple[int, ...]


class Tensor(NamedTuple):
    dtype: str
    shape: Shape
    data: tuple[Any, ...] | None = None
    """Its elements, flat, if it is small and they follow from the sizes alone."""

    @property
    def byte_count(self) -> int:
        return -(-math.prod(self.shape) * bits_of(self.dtype) // 8)

    @property
    def element_count(self) -> int:
        return math.prod(self.shape)

    def array(self) -> np.ndarray:
        return np.array(self.data, self.dtype).reshape(self.shape)


class Unknown(Exception):
    """A size depends on the data."""


class Call(NamedTuple):
    node: Node
    operands: tuple[Tensor | None, ...]

    def has(self, position: int) -> bool:
        return position < len(self.operands) and self.operands[position] is not None

    def operand(self, position: int) -> Tensor:
        if (found := self.operands[position]) is None:
            raise Unknown
        return found

    def shape(self, position: int = 0) -> Shape:
        return self.operand(position).shape

    def get(self, attribute: str, default: Any = None) -> Any:
        return self.node.attributes.get(attribute, default)

    def numbers(self, position: int, attribute: str = "") -> tuple[Any, ...]:
        """An input's elements, or the attribute that held them in older opsets, or nothing."""
        if not self.has(position):
            return tuple(self.get(attribute, ()))
        if (data := self.operand(position).data) is None:
            raise Unknown
        return data

    def axis(self, default: int) -> int:
        return int(self.get("axis", default)) % len(self.shape())
