"""Runs any part of a model's graph, from tensors whose values are known."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from onnx import ModelProto, TensorProto, ValueInfoProto, helper, numpy_helper

from ortdoctor.comparing.changes import stored_constants
from ortdoctor.comparing.variant import Variant
from ortdoctor.edit.saving import embed
from ortdoctor.model.convert import to_graph
from ortdoctor.model.dimensions import fed_inputs
from ortdoctor.model.graph import Node
from ortdoctor.model.randomness import RANDOM
from ortdoctor.model.shapes import with_shapes
from ortdoctor.model.skeleton import Skeleton

_FIRST_IR_WITH_PLAIN_WEIGHTS = 4
_ANEW = ":anew"


class Parts:
    """A variant's main graph. Its parts run without optimizations, which would hide tensors."""

    def __init__(self, variant: Variant) -> None:
        self.variant = variant
        self.proto = variant.model.proto
        self.graph = to_graph(with_shapes(self.proto))
        self.inputs = {info.name: info for info in fed_inputs(self.proto)}
        self.stored = stored_constants(self.proto.graph)
        self._positions = {
            name: index for index, node in enumerate(self.proto.graph.node) for name in node.output
        }
        self.variable = set(self.inputs)
        """The tensors that are not constant."""
        for node in self.graph.nodes:
            if node.op_type in RANDOM or not self.variable.isdisjoint(node.reads()):
                self.variable.update(filter(None, node.outputs))

    @cached_property
    def nodes(self) -> list[Node]:
        """In order, those that an output needs and that compute a tensor that can be read."""
        needed = self.behind(self.graph.outputs)
        return [node for node in needed if self.results(node)]

    def results(self, node: Node) -> list[str]:
        """Its outputs that are variable, are used, and are of a type that numpy has."""
        used = (n for n in node.outputs if n in self.graph.consumers or n in self.graph.outputs)
        return [name for name in used if name in self.variable and self._is_plain(name)]

    def sources(self, node: Node) -> list[str]:
        """The nearest inputs and results from which it can be computed."""
        return self.nearest(node.reads(), lambda name: name in self.inputs or self._is_plain(name))

    def nearest(self, names: Iterable[str], accepts: Callable[[str], bool]) -> list[str]:
        """On each path back from these tensors, the first variable one that is accepted."""
        found, pending = [], list(dict.fromkeys(names))
        seen = set(pending)
        for name in pending:
            if name not in self.variable:
                continue
            if accepts(name):
                found.append(name)
            elif node := self.graph.producers.get(name):
                new = [read for read in dict.fromkeys(node.reads()) if read not in seen]
                seen.update(new)
                pending += new
        return found

    def behind(
        self, names: Iterable[str], stops_at: Callable[[str], bool] = lambda _: False
    ) -> list[Node]:
        """In order, the nodes that compute these tensors from those at which it stops."""
        found: set[Node] = set()
        pending = list(names)
        while pending:
            node = self.graph.producers.get(pending.pop())
            if node and node not in found:
                found.add(node)
                pending += [name for name in node.reads() if not stops_at(name)]
        return sorted(found, key=self.position)

    def position(self, node: Node) -> int:
        return self._positions[next(filter(None, node.outputs))]

    def constant(self, name: str) -> np.ndarray:
        if tensor := self.stored.get(name):
            copy = TensorProto()
            copy.CopyFrom(tensor)
            embed(copy, self.variant.model.data_folder)
            return numpy_helper.to_array(copy)
        if (value := self.graph.constants.get(name)) and value.data is not None:
            return np.array(value.data).reshape(value.fixed_shape or ())
        return np.asarray(self.compute([name], {})[name])

    def compute(
        self, wanted: Sequence[str], known: Mapping[str, Any], *, optimized: bool = False
    ) -> dict[str, Any]:
        """Raises WorkerError. A tensor that is both wanted and known is computed anew, but the
        nodes that read it get the known value.
        """
        nodes = self.behind(wanted, known.__contains__)
        reads = dict.fromkeys(name for node in nodes for name in node.reads())
        feeds = {name: known[name] for name in reads if name in known}
        part = self._model([*(name for name in reads if name not in feeds), *wanted], nodes)
        for node in part.graph.node:
            node.output[:] = [name + _ANEW if name in feeds else name for name in node.output]
        outputs = {name: name + _ANEW if name in feeds else name for name in wanted}
        part.graph.input.extend(self._declared(name, value) for name, value in feeds.items())
        part.graph.output.extend(map(helper.make_empty_tensor_value_info, outputs.values()))
        variant = self.variant.with_model(Skeleton(part, self.variant.model.data_folder))
        if not optimized:
            variant = variant.with_options(optimization="disabled")
        [found] = variant.outputs([feeds])
        return {name: found[output] for name, output in outputs.items()}

    def _model(self, reads: Sequence[str], nodes: Sequence[Node]) -> ModelProto:
        """With these nodes and the constants that they read, and no inputs or outputs yet."""
        whole = self.proto
        part = ModelProto(
            ir_version=max(whole.ir_version, _FIRST_IR_WITH_PLAIN_WEIGHTS),
            opset_import=whole.opset_import,
            functions=whole.functions,
        )
        part.graph.name = "part"
        constants = [name for name in dict.fromkeys(reads) if name in self.graph.constants]
        held = [self._positions[name] for name in constants if name in self._positions]
        for position in sorted([*held, *map(self.position, nodes)]):
            part.graph.node.append(whole.graph.node[position])
        weights = [name for name in constants if name not in self._positions]
        part.graph.initializer.extend(self.stored[name] for name in weights if name in self.stored)
        sparse = (t for t in whole.graph.sparse_initializer if t.values.name in weights)
        part.graph.sparse_initializer.extend(sparse)
        return part

    def _declared(self, name: str, value: Any) -> ValueInfoProto:
        """An inner tensor gets no shape: ORT would check it against branches that are not taken."""
        if name in self.inputs:
            return self.inputs[name]
        if isinstance(value, list):
            kind = helper.np_dtype_to_tensor_dtype(value[0].dtype) if value else TensorProto.FLOAT
            return helper.make_tensor_sequence_value_info(name, kind, None)
        kind = helper.np_dtype_to_tensor_dtype(np.asarray(value).dtype)
        return helper.make_tensor_value_info(name, kind, None)

    def _is_plain(self, name: str) -> bool:
        dtype = self.graph.value(name).dtype
        return dtype in (None, "string") or dtype in _PLAIN


_PLAIN = {
    *("bool", "float16", "float32", "float64"),
    *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
}
