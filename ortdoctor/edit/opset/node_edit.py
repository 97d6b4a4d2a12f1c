"""What the editor needs besides, for an adapter to move one node to another opset."""

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx_ir as ir
from numpy.typing import ArrayLike, NDArray

from ortdoctor.edit.editor import Editor, Replacement, set_input
from ortdoctor.edit.queries import optional_operand, stored_tensor


class Blocked(Exception):
    """The node cannot be converted. The message completes a sentence that starts with its type."""


class NodeEdit(Replacement):
    """A node on its way to `opset`, which is next to the one it is in. New nodes use `opset`."""

    def __init__(self, editor: Editor, node: ir.Node, opset: int) -> None:
        super().__init__(editor, node.outputs[0])
        self.node, self.opset = node, opset

    def input(self, position: int) -> ir.Value | None:
        return optional_operand(self.node, position)

    def operand(self, position: int) -> ir.Value:
        if (value := self.input(position)) is None:
            raise Blocked(f"lacks input {position}")
        return value

    def set_input(self, position: int, value: ir.Value | None) -> None:
        set_input(self.node, position, value)
        while self.node.inputs and self.node.inputs[-1] is None:
            self.node.resize_inputs(len(self.node.inputs) - 1)

    def spread_input(self, position: int, places: list[int], rest: NDArray[Any]) -> None:
        """Widen a vector: its values go to these places in `rest`."""
        dtype = ir.DataType.from_numpy(rest.dtype)
        if (values := self.known(position)) is None:
            base, indices = self.constant(rest, dtype), self.constant(places)
            wide = self.op("ScatterElements", base, indices, self.operand(position))
        else:
            filled = rest.copy()
            filled[places] = values
            wide = self.constant(filled, dtype)
        self.set_input(position, wide)

    def known(self, position: int) -> NDArray[Any] | None:
        """The value of an input, if it is a constant."""
        tensor = stored_tensor(self.input(position))
        return None if tensor is None else tensor.numpy()

    def constant_input(self, position: int, role: str) -> NDArray[Any] | None:
        """The value of an input that has to be a constant; None if it is omitted."""
        array = self.known(position)
        if array is None and self.input(position) is not None:
            raise Blocked(f"computes its {role} at run time, which opset {self.opset} cannot")
        return array

    def attribute(self, name: str, default: Any = None) -> Any:
        return self.node.attributes[name].value if name in self.node.attributes else default

    def take_attribute(self, name: str, default: Any = None) -> Any:
        value = self.attribute(name, default)
        self.node.attributes.pop(name, None)
        return value

    def set_attribute(self, name: str, value: Any) -> None:
        self.node.attributes[name] = ir.convenience.convert_attribute(name, value)

    def require(self, name: str, default: Any, *others: Any) -> None:
        """Block the node unless the attribute has one of these values."""
        if (value := self.attribute(name, default)) not in (default, *others):
            raise Blocked(f"has `{name}={value}`, which opset {self.opset} lacks")

    def rank(self, position: int = 0) -> int:
        if (shape := self.operand(position).shape) is None:
            raise Blocked("has an input of unknown rank")
        return len(shape)

    def dtype(self, position: int = 0) -> ir.DataType:
        if (dtype := self.operand(position).dtype) is None:
            raise Blocked("has an input of unknown type")
        return dtype

    def uses_output(self, position: int) -> bool:
        outputs = self.node.outputs[position : position + 1]
        return any(value.uses() or value.is_graph_output() for value in outputs)

    def constant(self, data: ArrayLike, dtype: ir.DataType = ir.DataType.INT64) -> ir.Value:
        array = np.asarray(data, dtype.numpy())
        value = self._editor.new_constant(array, self.node)
        value.const_value = ir.tensor(array, name=value.name)  # A subnormal bound must stay one.
        return value

    def replace_output(self, position: int, result: ir.Value) -> None:
        """Put a value that was built here in the place of a later output. The node stays."""
        old = self.node.outputs[position]
        old.replace_all_uses_with(result, replace_graph_outputs=True)
        old.name, result.name = result.name, old.name
        result.type, result.shape = old.type, old.shape

    def replace(self, result: ir.Value) -> None:
        """Commit `result`, whose node takes over this one's name."""
        self.commit(result)
        if producer := result.producer():
            producer.name = self.node.name


OpsetAdapter = Callable[[NodeEdit], None]
OpsetAdapters = dict[tuple[str, int], OpsetAdapter]
"""By operator and by the opset that changed it."""
