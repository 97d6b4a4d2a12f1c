"""Builds a small model around a pattern, in surroundings that mislead shape inference.

A pattern is a function that takes a GraphBuilder, and returns the tensor that it computes:

    @pattern("square")
    def square(g: GraphBuilder) -> str:
        return g.op("Pow", g.tensor("batch", 8), g.constant(np.float32(2)))

With the fix "opset", it is converted to a random opset. It may be built for any of `opsets`.
"""

import itertools
import math
import random
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from onnx import (
    GraphProto,
    ModelProto,
    NodeProto,
    TensorProto,
    ValueInfoProto,
    helper,
    numpy_helper,
)

from ortdoctor.model.shapes import with_shapes
from ortdoctor.model.walk import all_graphs

Size = int | str
"""A fixed size, or a label. Free axes with one label are mostly, but not always, fed alike."""


class Pattern(NamedTuple):
    name: str
    build: "Callable[[GraphBuilder], str]"
    fixes: list[str]
    opsets: Sequence[int]


PATTERNS: list[Pattern] = []


def pattern(
    *fixes: str, opsets: Sequence[int] = range(11, 23)
) -> "Callable[[Callable[[GraphBuilder], str]], None]":
    return lambda build: PATTERNS.append(Pattern(build.__name__, build, list(fixes), opsets))


class Input(NamedTuple):
    shape: list[Size]
    dtype: np.dtype
    has_default: bool = False


class GraphBuilder:
    def __init__(self, seed: int, opset: int) -> None:
        self.random, self.opset = random.Random(seed), opset
        self.inputs: dict[str, Input] = {}
        self.usual_sizes: dict[str, int] = {}
        """For a label whose axis the pattern may need at one size."""
        self._numbers = np.random.default_rng(seed)
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []
        self._names = (f"t{number}" for number in itertools.count())

    def chance(self, share: float) -> bool:
        return self.random.random() < share

    def op(self, op_type: str, *inputs: str, **attributes: Any) -> str:
        return self.op_with_outputs(1, op_type, *inputs, **attributes)[0]

    def op_with_outputs(
        self, count: int, op_type: str, *inputs: str, **attributes: Any
    ) -> list[str]:
        outputs = [next(self._names) for _ in range(count)]
        self._nodes.append(helper.make_node(op_type, inputs, outputs, outputs[0], **attributes))
        return outputs

    def on_axes(self, op_type: str, x: str, axes: list[int], **attributes: Any) -> str:
        if self.opset >= (13 if op_type in ("Squeeze", "Unsqueeze", "ReduceSum") else 18):
            return self.op(op_type, x, self.ints(*axes), **attributes)
        return self.op(op_type, x, axes=axes, **attributes)

    def slice(self, x: str, start: int, end: int, axis: int) -> str:
        if self.opset < 10:
            return self.op("Slice", x, starts=[start], ends=[end], axes=[axis])
        return self.op("Slice", x, self.ints(start), self.ints(end), self.ints(axis))

    def constant(self, data: ArrayLike) -> str:
        self._constants.append(numpy_helper.from_array(np.asarray(data), next(self._names)))
        return str(self._constants[-1].name)

    def ints(self, *values: int) -> str:
        return self.constant(np.array(values, np.int64))

    def number(self, value: float) -> str:
        """A float32 scalar. Now and then it is the default of an input, which callers replace."""
        name = self.constant(np.float32(value))
        if self.chance(0.04):
            self.inputs[name] = Input([], np.dtype(np.float32), has_default=True)
        return name

    def noise(self, *shape: int, scale: float = 1.0) -> np.ndarray:
        return np.asarray(self._numbers.standard_normal(shape) * scale, np.float32)

    def weights(self, *shape: int) -> str:
        return self.constant(self.noise(*shape, scale=math.prod(shape[1:]) ** -0.5))

    def input(self, *shape: Size, dtype: DTypeLike = np.float32) -> str:
        name = next(self._names)
        self.inputs[name] = Input(list(shape), np.dtype(dtype))
        return name

    def tensor(self, *shape: Size) -> str:
        """A float32 tensor that has this shape on usual inputs, and maybe not on others."""
        if not shape or self.chance(0.35):
            return self.input(*shape)
        ways = [self._cut, self._broadcast, self._selected, self._reshaped, self._squeezed]
        if self.opset >= 11:
            ways += [self._cut, self._from_branches, self._from_loop, self._expanded]
        return self.random.choice(ways)(list(shape), self.random.randrange(len(shape)))

    def branch(self, build: Callable[[], str]) -> GraphProto:
        outer, self._nodes = self._nodes, []
        result = self.op("Identity", build())
        nodes, self._nodes = self._nodes, outer
        return helper.make_graph(nodes, next(self._names), [], [_untyped(result)])

    def either(self, first: Callable[[], str], second: Callable[[], str]) -> str:
        condition = self.input(dtype=bool)
        return self.op(
            "If", condition, then_branch=self.branch(first), else_branch=self.branch(second)
        )

    def model(self, outputs: Sequence[str]) -> ModelProto:
        inputs = [
            helper.make_tensor_value_info(
                name, helper.np_dtype_to_tensor_dtype(one.dtype), one.shape
            )
            for name, one in self.inputs.items()
        ]
        graph = helper.make_graph(
            self._nodes, "g", inputs, list(map(_untyped, outputs)), self._constants
        )
        opsets = [helper.make_opsetid("", self.opset)]
        ir_version = max(4, helper.find_min_ir_version_for(opsets))
        model = with_shapes(helper.make_model(graph, opset_imports=opsets, ir_version=ir_version))
        for graph in all_graphs(model.graph):  # Only the types are wanted.
            del graph.value_info[:]
            for info in graph.output:
                if info.type.HasField("tensor_type"):
                    info.type.tensor_type.ClearField("shape")
        return model

    def _loosened(self, shape: list[Size], axis: int) -> list[Size]:
        """With a free axis in this place."""
        if isinstance(size := shape[axis], int):
            self.usual_sizes[f"about_{size}"] = size
            return _with(shape, axis, f"about_{size}")
        return shape

    def _cut(self, shape: list[Size], axis: int) -> str:
        size = shape[axis]
        most = size if isinstance(size, int) else self.random.choice([1, 4, 40])
        start, end = self.random.choice([(0, most), (0, most), (-most, 2**63 - 1)])
        return self.slice(self.tensor(*self._loosened(shape, axis)), start, end, axis)

    def _broadcast(self, shape: list[Size], axis: int) -> str:
        other = self.random.choice([shape, self._loosened(shape, axis), _with(shape, axis, 1)])
        terms = self.random.sample([self.tensor(*shape), self.input(*other)], 2)
        return self.op(self.random.choice(["Add", "Mul", "Sub"]), *terms)

    def _selected(self, shape: list[Size], axis: int) -> str:
        """The size depends on the data."""
        if self.opset < 9 or isinstance(shape[axis], int):
            return self.input(*self._loosened(shape, axis))
        keep = self.op("Greater", self.input(shape[axis]), self.constant(np.float32(-1)))
        return self.op("Compress", self.tensor(*shape), keep, axis=axis)

    def _reshaped(self, shape: list[Size], axis: int) -> str:
        x = self.tensor(*shape)
        sizes = self.op("Shape", self.random.choice([x, x, self.input(*shape)]))
        parts = [self.op("Gather", sizes, self.ints(at)) for at in range(len(shape))]
        parts[axis] = self.random.choice([parts[axis], self.ints(-1), self.ints(0)])
        return self.op("Reshape", x, self.op("Concat", *parts, axis=0))

    def _squeezed(self, shape: list[Size], axis: int) -> str:
        x = self.tensor(*shape[:axis], 1, *shape[axis:])
        return self.op("Squeeze", x) if self.chance(0.3) else self.on_axes("Squeeze", x, [axis])

    def _expanded(self, shape: list[Size], axis: int) -> str:
        target = self.op("Shape", self.input(*self.random.choice([shape, _with(shape, axis, 1)])))
        return self.op("Expand", self.tensor(*shape), target)

    def _from_branches(self, shape: list[Size], axis: int) -> str:
        loose = self._loosened(shape, axis)
        return self.either(lambda: self.tensor(*shape), lambda: self.tensor(*loose))

    def _from_loop(self, shape: list[Size], axis: int) -> str:
        """It grows along a free axis, for a number of turns that can be zero."""
        start = self.input(*shape)
        turn, going, carried, still, result = (next(self._names) for _ in range(5))
        grows = isinstance(shape[axis], str)
        nodes = [
            helper.make_node("Identity", [going], [still]),
            helper.make_node("Concat", [carried, start], [result], axis=axis)
            if grows
            else helper.make_node("Add", [carried, start], [result]),
        ]
        types = {turn: TensorProto.INT64, going: TensorProto.BOOL}
        inputs = [helper.make_tensor_value_info(name, dtype, []) for name, dtype in types.items()]
        inputs.append(helper.make_tensor_value_info(carried, TensorProto.FLOAT, None))
        body = helper.make_graph(nodes, result, inputs, [_untyped(still), _untyped(result)])
        turns = self.op("Cast", self.input(dtype=bool), to=TensorProto.INT64)
        return self.op("Loop", turns, self.constant(np.array(True)), start, body=body)


def _with(shape: list[Size], axis: int, size: Size) -> list[Size]:
    return [*shape[:axis], size, *shape[axis + 1 :]]


def _untyped(name: str) -> ValueInfoProto:
    return helper.make_empty_tensor_value_info(name)
