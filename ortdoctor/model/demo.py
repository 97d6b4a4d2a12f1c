"""A small text-line recognizer with random weights, and the faults of a careless export."""

from pathlib import Path
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper

from ortdoctor.errors import OrtDoctorError
from ortdoctor.model.file import open_model

_PRODUCER = "ortdoctor demo"
_CLASSES = 96
_BLOCKS = ((32, [1, 1]), (64, [2, 2]), (64, [1, 1]), (128, [2, 1]), (128, [2, 1]))


class _Builder:
    def __init__(self) -> None:
        self.nodes: list[NodeProto] = []
        self.weights: list[TensorProto] = []
        self._random = np.random.default_rng(0)

    def weight(self, name: str, values: Any) -> str:
        self.weights.append(numpy_helper.from_array(np.asarray(values, np.float32), name))
        return name

    def noise(self, name: str, *shape: int, scale: float, mean: float = 0) -> str:
        return self.weight(name, self._random.normal(mean, scale, shape))

    def node(self, scope: str, op_type: str, *inputs: str, **attributes: Any) -> str:
        name = f"{scope}/{op_type}"
        self.nodes.append(helper.make_node(op_type, inputs, [f"{name}_out"], name, **attributes))
        return f"{name}_out"

    def conv(self, scope: str, x: str, shape: tuple[int, int, int, int], **attributes: Any) -> str:
        """Conv, BatchNormalization and Relu."""
        kernel = self.noise(f"{scope}/w", *shape, scale=float(np.sqrt(2 / np.prod(shape[1:]))))
        x = self.node(scope, "Conv", x, kernel, pads=[shape[2] // 2] * 4, **attributes)
        means = {"scale": 1, "bias": 0, "mean": 0, "variance": 1}
        norm = [self.noise(f"{scope}/{n}", shape[0], scale=0.05, mean=means[n]) for n in means]
        return self.node(scope, "Relu", self.node(scope, "BatchNormalization", x, *norm))


def demo_model() -> ModelProto:
    """Its weights are also inputs, its width is free, and DirectML has no Conv at its opset."""
    net, channels = _Builder(), 32
    x = net.conv("/stem/conv", "x", (channels, 3, 3, 3), strides=[1, 2])
    for index, (width, strides) in enumerate(_BLOCKS):
        scope = f"/backbone/block{index}"
        x = net.conv(f"{scope}/depthwise", x, (channels, 1, 3, 3), group=channels, strides=strides)
        x = net.conv(f"{scope}/pointwise", x, (width, channels, 1, 1))
        channels = width
    x = net.node("/head/pool", "AveragePool", x, kernel_shape=[4, 1])
    x = net.node("/head/pool", "Transpose", x, perm=[0, 2, 3, 1])
    x = net.node("/head/fc", "MatMul", x, net.noise("/head/fc/w", channels, _CLASSES, scale=0.1))
    net.nodes.append(helper.make_node("Softmax", [x], ["probabilities"], "/head/fc/Softmax"))

    def info(name: str, shape: list[int | str]) -> Any:
        return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)

    inputs = [info("x", ["batch", 3, 32, "width"])]
    inputs += [info(weight.name, list(weight.dims)) for weight in net.weights]
    net.noise("/head/auxiliary/w", channels, _CLASSES, scale=0.1)
    outputs = [info("probabilities", ["batch", 1, "steps", _CLASSES])]
    graph = helper.make_graph(net.nodes, "recognizer", inputs, outputs, net.weights)
    opsets = [helper.make_opsetid("", 22)]
    return helper.make_model(graph, ir_version=10, opset_imports=opsets, producer_name=_PRODUCER)


def is_demo_model(path: Path) -> bool:
    try:
        return bool(open_model(path).proto.producer_name == _PRODUCER)
    except OrtDoctorError:
        return False
