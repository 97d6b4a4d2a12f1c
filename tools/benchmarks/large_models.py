"""Write a very large model: python -m tools.benchmarks.large_models inline|external|NODES FILE"""

import sys
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

_WIDTH = 4096
_LAYERS = {"inline": 23, "external": 45}  # 67 MB each.
# Atan has no CUDA kernel, so the chain also has many CPU islands to place and draw.
_BLOCK = ("MatMul", "Add", "Tanh", "Mul", "Sigmoid", "Add", "Tanh", "Mul", "Sigmoid", "Atan")


def _chain(
    operators: list[str], operands: list[list[str]], weights: list[TensorProto], width: int
) -> onnx.ModelProto:
    nodes = [
        helper.make_node(op_type, [f"t{i}", *operands[i]], [f"t{i + 1}"], f"/layer{i // 10}/n{i}")
        for i, op_type in enumerate(operators)
    ]
    first, last = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", width])
        for name in ("t0", f"t{len(nodes)}")
    )
    graph = helper.make_graph(nodes, "chain", [first], [last], weights)
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])


def write_heavy(kind: str, path: Path) -> None:
    random, names = np.random.default_rng(0), [f"w{i}" for i in range(_LAYERS[kind])]
    model = _chain(["MatMul"] * len(names), [[name] for name in names], [], _WIDTH)
    for name in names:
        weight = random.standard_normal((_WIDTH, _WIDTH), np.float32) / np.float32(_WIDTH**0.5)
        model.graph.initializer.append(numpy_helper.from_array(weight, name))
    onnx.save(model, path, save_as_external_data=kind == "external", location=f"{path.name}.data")


def write_long(node_count: int, path: Path) -> None:
    operators = [_BLOCK[i % len(_BLOCK)] for i in range(node_count)]
    operands = [{"MatMul": ["w"], "Add": ["v"], "Mul": ["v"]}.get(op, []) for op in operators]
    weight = np.random.default_rng(0).standard_normal((8, 8), np.float32)
    weights = [numpy_helper.from_array(weight, "w"), numpy_helper.from_array(weight[0], "v")]
    onnx.save(_chain(operators, operands, weights, 8), path)


if __name__ == "__main__":
    if sys.argv[1] in _LAYERS:
        write_heavy(sys.argv[1], Path(sys.argv[2]))
    else:
        write_long(int(sys.argv[1]), Path(sys.argv[2]))
