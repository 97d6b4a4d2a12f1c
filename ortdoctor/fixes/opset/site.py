"""The tools with which an adapter changes one node."""

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx_ir as ir
from numpy.typing import ArrayLike, NDArray


class Blocked(Exception):
    """The node cannot be converted. The message completes a sentence that starts with its type."""


class Site:
    """A node on its way to `opset`, which is next to the one it is in. New nodes use `opset`."""

    def __init__(self, node: ir.Node, opset: int) -> None:
        assert node.graph is not None
        self.node, self.graph, self.opset = node, node.graph, opset
        self.caveat = ""
        self.added_nodes = False

    def input(self, position: int) -> ir.Value | None:
        return self.node.inputs[position] if position < len(self.node.inputs) else None

    def operand(self, position: int) -> ir.Value:
        if (value := self.input(position)) is None:
            raise Blocked(f"lacks input {position}")
        return value

    def set_input(self, position: int, value: ir.Value | None) -> None:
        self.node.resize_inputs(max(len(self.node.inputs), position + 1))
        self.node.replace_input_with(position, value)
        while self.node.inputs and self.node.inputs[-1] is None:
            self.node.resize_inputs(len(self.node.inputs) - 1)

    def known(self, position: int) -> NDArray[Any] | None:
        """The value of an input, if it is a constant."""
        value = self.input(position)
        overridable = value is None or value.is_graph_input()
        tensor = None if overridable else ir.convenience.get_const_tensor(self.operand(position))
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
        return any(
            value.uses() or value.is_graph_output() for value in self.node.outputs[position:]
        )

    def add(self, op_type: str, *inputs: ir.Value | None, **attributes: Any) -> ir.Value:
        """Insert a node before this one, and return its output."""
        node = ir.node(op_type, inputs, attributes)
        self.graph.insert_before(self.node, node)
        self.added_nodes |= op_type != "Constant"
        return node.outputs[0]

    def constant(self, data: ArrayLike, dtype: ir.DataType = ir.DataType.INT64) -> ir.Value:
        tensor = ir.tensor(np.asarray(data, dtype.numpy()))
        value = self.add("Constant", value=tensor)
        value.dtype, value.shape = dtype, tensor.shape  # type: ignore[assignment]
        return value

    def replace(self, result: ir.Value) -> None:
        """Remove the node. `result`, from `add`, becomes its first output."""
        producer = result.producer()
        assert producer is not None
        ir.convenience.replace_nodes_and_values(
            self.graph, self.node, [self.node], [], self.node.outputs[:1], [result]
        )
        producer.name = self.node.name


Adapter = Callable[[Site], None]
Adapters = dict[tuple[str, int], Adapter]
"""By operator and by the opset that changed it."""
