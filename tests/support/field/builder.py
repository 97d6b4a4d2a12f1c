"""Builds graphs node by node, and inputs for them."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

F16, F32, F64 = TensorProto.FLOAT16, TensorProto.FLOAT, TensorProto.DOUBLE
BOOL, I64 = TensorProto.BOOL, TensorProto.INT64
IMAGE = [1, 32, 56, 56]
TOKENS = [1, 128, 384]


class Builder:
    """Collects nodes. An array that is passed as a node's input becomes an initializer."""

    def __init__(self, prefix=""):
        self.prefix = prefix
        self.nodes = []
        self.initializers = []
        self.rng = np.random.RandomState(0)  # This stream is the same in every numpy release.

    def noise(self, *shape, scale=1.0, dtype=np.float32):
        return (self.rng.standard_normal(shape) * scale).astype(dtype)

    def constant(self, value):
        name = f"{self.prefix}c{len(self.initializers)}"
        self.initializers.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def op(self, op_type, *inputs, outputs=1, domain=None, **attributes):
        name = f"{self.prefix}{op_type}_{len(self.nodes)}"
        reads = [item if isinstance(item, str) else self.constant(item) for item in inputs]
        writes = [f"{name}_out{index}" for index in range(outputs)]
        self.nodes.append(
            helper.make_node(op_type, reads, writes, name=name, domain=domain, **attributes)
        )
        return writes[0] if outputs == 1 else writes

    def graph(self, inputs, outputs):
        """Each input and output is a ValueInfoProto, or a name, a type and a shape."""
        name = f"{self.prefix}graph"
        return helper.make_graph(
            self.nodes, name, _declared(inputs), _declared(outputs), self.initializers
        )

    def model(self, inputs, outputs, opset=17, ir=8):
        domains = sorted({node.domain for node in self.nodes} - {""})
        imports = [helper.make_opsetid("", opset), *(helper.make_opsetid(d, 1) for d in domains)]
        return helper.make_model(self.graph(inputs, outputs), opset_imports=imports, ir_version=ir)


def _declared(values):
    return [
        value if isinstance(value, onnx.ValueInfoProto) else helper.make_tensor_value_info(*value)
        for value in values
    ]


def ints(*values):
    return np.array(values, np.int64)


def conv_weights(builder, layers=4):
    return [builder.noise(32, 32, 3, 3, scale=0.08) for _ in range(layers)]


def feeds(model, size=2):
    """The same inputs every time, with every free dimension set to `size`."""
    rng = np.random.RandomState(1)
    weights = {tensor.name for tensor in model.graph.initializer}
    arrays = {}
    for value in model.graph.input:
        if value.name not in weights:
            tensor = value.type.tensor_type
            shape = [dimension.dim_value or size for dimension in tensor.shape.dim]
            dtype = helper.tensor_dtype_to_np_dtype(tensor.elem_type)
            arrays[value.name] = np.asarray(rng.random_sample(shape)).astype(dtype)
    return arrays
