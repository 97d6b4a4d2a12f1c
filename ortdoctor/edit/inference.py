"""Shape inference that claims only what holds for every input that the model accepts.

The symbolic libraries guess: that `x[:k]` has k elements, that two free axes which meet are equal,
that a Loop keeps its shapes. A fix that is built on a guess is wrong on some input. So this asks
onnx about one node at a time, and follows sizes through Shape and Reshape itself.
"""

import itertools
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import onnx
import onnx_ir as ir
from onnx import numpy_helper
from onnx.shape_inference import infer_node_outputs

from ortdoctor.edit.editor import ORT_DOMAIN
from ortdoctor.edit.opset.schemas import schema_at
from ortdoctor.edit.queries import is_op, operand, optional_operand, rank, size, stored_tensor
from ortdoctor.edit.sizes import Sizes, broadcast, common, elements_of_result, numbers, reshaped
from ortdoctor.model.convert import typed_value

_MOST_INTEGERS, _MOST_FLOATS = 1024, 8
_INDEX_TYPES = (ir.DataType.INT64, ir.DataType.INT32)
# ORT's own operators whose first output has the shape of their first input.
_KEEP_SHAPE = {
    *("BiasGelu", "FastGelu", "Gelu", "QuickGelu", "RotaryEmbedding", "SkipLayerNormalization"),
    *("SimplifiedLayerNormalization", "SkipSimplifiedLayerNormalization"),
}
_POOLS = ("AveragePool", "LpPool", "MaxPool")
_POOLS_AS_IN_ORT = 22
"""Before this opset, onnx counts a last window that ORT leaves out."""


def infer_shapes(
    model: ir.Model, before_each: Callable[[ir.Node], None] = lambda node: None
) -> None:
    """Replace every shape but those of the inputs, and fill in missing types.

    `before_each` may change a node's inputs. What follows is then inferred from the change.
    """
    inference = _Inference(model.opset_imports, before_each)
    for value in model.graph.inputs:
        # Axes that share a name need not be equal: ORT does not check, and they may broadcast.
        inference.set_shape(value, _numbers_only(shape_of(value)))
    inference.follow(model.graph)


def shape_of(value: ir.Value | None) -> Sizes | None:
    if value is None or value.shape is None:
        return None
    return [n if isinstance(n, int) else n.value for n in value.shape]


def _numbers_only(shape: Sizes | None) -> Sizes | None:
    return shape and [size if isinstance(size, int) and size >= 0 else None for size in shape]


class _Inference:
    def __init__(self, opsets: Mapping[str, int], before_each: Callable[[ir.Node], None]) -> None:
        self._opsets, self._before_each = opsets, before_each
        self._symbols = (f"size_{number}" for number in itertools.count())
        self._elements: dict[ir.Value, Sizes | None] = {}

    def set_shape(self, value: ir.Value, shape: Sizes | None) -> None:
        if shape is None or not isinstance(value.type, ir.TensorType | None):
            value.shape = None
        else:
            value.shape = ir.Shape(
                [next(self._symbols) if size is None else size for size in shape]
            )

    def follow(self, graph: ir.Graph) -> None:
        for value in graph.initializers.values():
            if (tensor := stored_tensor(value)) is not None:
                value.dtype, value.shape = tensor.dtype, ir.Shape(tensor.shape.numpy())
        for node in graph:
            self._before_each(node)
            shapes = itertools.chain(self._output_shapes(node), itertools.repeat(None))
            for value, shape in zip(node.outputs, shapes, strict=False):
                self.set_shape(value, shape)
            result = node.outputs[0] if node.outputs and not node.domain else None
            if result is not None and result.dtype in _INDEX_TYPES and rank(result) in (0, 1):
                inputs = list(map(self._elements_of, node.inputs))
                shape = shape_of(optional_operand(node, 0))
                self._elements[result] = elements_of_result(node, shape, inputs)

    def _elements_of(self, value: ir.Value | None) -> Sizes | None:
        if value is None or value.dtype not in _INDEX_TYPES or rank(value) not in (0, 1):
            return None
        length = size(value, 0) if rank(value) else 1
        if (tensor := stored_tensor(value)) is not None:
            return tensor.numpy().ravel().tolist() if tensor.size <= _MOST_INTEGERS else None
        known = self._elements.get(value)
        return [None] * length if known is None and length and length <= _MOST_INTEGERS else known

    def _output_shapes(self, node: ir.Node) -> Sequence[Sizes | None]:
        if bodies := [
            a.as_graph() for a in node.attributes.values() if a.type == ir.AttributeType.GRAPH
        ]:
            return self._of_control_flow(node, bodies)
        shape = shape_of(optional_operand(node, 0))
        if node.op_type in _KEEP_SHAPE and node.domain in ("", ORT_DOMAIN):
            node.outputs[0].type = node.outputs[0].type or operand(node, 0).type
            return [shape]
        if is_op(node, "Constant") and (tensor := stored_tensor(node.outputs[0])) is not None:
            node.outputs[0].dtype = tensor.dtype
            return [list(tensor.shape.numpy())]
        by_onnx = self._ask_onnx(node)
        target = self._elements_of(node.inputs[-1]) if node.inputs else None
        if is_op(node, "Reshape") and len(node.inputs) == 2 and target is not None:
            return [reshaped(shape, target, bool(node.attributes.get_int("allowzero")))]
        if is_op(node, "Expand") and target is not None:
            return [None if shape is None else broadcast(shape, target)]
        if is_op(node, "ConstantOfShape") and target is not None:
            return [target]
        if is_op(node, "Slice") and len(node.inputs) > 1 and shape is not None:
            return [self._sliced(node, shape, next(iter(by_onnx), None))]
        if is_op(node, *_POOLS) and node.attributes.get_int("ceil_mode") and shape:
            # Where the window is larger than the input, ORT's size is not onnx's.
            sizes = zip(shape[2:], node.attributes.get_ints("kernel_shape", []), strict=False)
            if any(isinstance(n, int) and n < window for n, window in sizes):
                return [[*shape[:2], *[None] * len(shape[2:])]]
        if is_op(node, "Squeeze") and shape_of(optional_operand(node, 1)) == [0]:
            return [None]  # With an empty list of axes, onnx drops none, and ORT every axis of 1.
        if is_op(node, "Einsum"):  # onnx passes over its broadcasting.
            return [
                found and [n if n != 1 else None for n in _numbers_only(found) or ()]
                for found in by_onnx
            ]
        return by_onnx

    def _sliced(self, node: ir.Node, shape: Sizes, by_onnx: Sizes | None) -> Sizes | None:
        """onnx gives up on all axes where one bound is computed."""
        if None not in (numbers(self._elements_of(value)) for value in node.inputs[1:] if value):
            return by_onnx
        axes = numbers(self._elements_of(optional_operand(node, 3)))
        cut = range(len(shape)) if axes is None else [axis % max(1, len(shape)) for axis in axes]
        return [None if axis in cut else size for axis, size in enumerate(shape)]

    def _ask_onnx(self, node: ir.Node) -> list[Sizes | None]:
        opset = self._opsets.get(node.domain, 1)
        opset = max(opset, _POOLS_AS_IN_ORT) if is_op(node, *_POOLS) else opset
        inputs = [value for value in node.inputs if value is not None]
        schema = schema_at(node.op_type, opset, node.domain)
        if schema is None or any(value.type is None for value in inputs):
            return []
        types = {value.name or "": ir.serde.serialize_value(value).type for value in inputs}
        if is_op(node, "Conv", "ConvTranspose") and inputs[0].shape is None:
            for _ in range(rank(inputs[1]) or 0):  # It must have as many axes as the weights.
                types[inputs[0].name or ""].tensor_type.shape.dim.add()
        data = {value.name or "": known for value in inputs if (known := self._data(value))}
        imports = [onnx.helper.make_opsetid(node.domain, opset)]
        try:
            found = infer_node_outputs(
                schema, ir.serde.serialize_node(node), types, data, None, imports
            )
        except Exception:  # Errors from C++ arrive under several types. ORT will name the fault.
            return []
        return [_adopt(value, found.get(value.name or "")) for value in node.outputs]

    def _data(self, value: ir.Value) -> onnx.TensorProto | None:
        if (known := numbers(self._elements_of(value))) is not None and value.dtype:
            array = np.array(known, value.dtype.numpy())
            return numpy_helper.from_array(array if rank(value) else array.reshape(()))
        tensor = stored_tensor(value)
        is_small = (
            tensor is not None and tensor.size <= _MOST_FLOATS and tensor.dtype.is_floating_point()
        )
        return numpy_helper.from_array(tensor.numpy()) if tensor is not None and is_small else None

    def _of_control_flow(self, node: ir.Node, bodies: list[ir.Graph]) -> Sequence[Sizes | None]:
        if is_op(node, "Loop") and len(bodies[0].inputs) == len(node.inputs):
            return self._of_loop(node, bodies[0])
        for body in bodies:
            for value in body.inputs:
                value.shape = None
            self.follow(body)
        if not is_op(node, "If"):
            return []
        return [
            common(*map(shape_of, pair)) for pair in zip(*(b.outputs for b in bodies), strict=False)
        ]

    def _of_loop(self, node: ir.Node, body: ir.Graph) -> Sequence[Sizes | None]:
        """A carried value keeps the sizes that a turn leaves as they were."""
        for value in body.inputs[:2]:
            value.shape = value.shape if rank(value) == 0 else None
        carried = [shape_of(value) for value in node.inputs[2:]]
        while True:
            for value, shape in zip(body.inputs[2:], carried, strict=True):
                self.set_shape(value, shape)
            self.follow(body)
            after = zip(carried, map(shape_of, body.outputs[1:]), strict=False)
            if (kept := [common(*pair) for pair in after]) == carried or len(kept) < len(carried):
                return kept
            carried = kept


def _adopt(value: ir.Value, inferred: onnx.TypeProto | None) -> Sizes | None:
    """Give the value its type if it has none, and return its shape."""
    if inferred is None or not inferred.tensor_type.elem_type:
        return None
    if value.type is None:
        value.dtype = ir.DataType(inferred.tensor_type.elem_type)
    shape = typed_value(inferred).shape
    return None if shape is None else list(shape)
