"""Looks at samples of the weights, without loading them."""

from pathlib import Path

import numpy as np
from onnx import TensorProto

from ortdoctor.model.external import reference
from ortdoctor.model.file import ModelFile
from ortdoctor.model.graph import Model
from ortdoctor.model.walk import all_graphs

PRODUCTS = frozenset({"Conv", "ConvTranspose", "Einsum", "Gemm", "GRU", "LSTM", "MatMul", "RNN"})
NOTABLE_DENORMALS = 0.01

_SAMPLE_COUNT = 3
_SAMPLE_ELEMENTS = 2048
_EXPONENT_BITS, _FRACTION_BITS = 0x7F800000, 0x007FFFFF


def denormal_shares(file: ModelFile) -> dict[str, float]:
    """For each large float32 weight with subnormal values, their share of a sample of it."""
    shares = {}
    for name, tensor in _named_weights(file):
        if tensor.data_type == TensorProto.FLOAT and tensor.data_location == TensorProto.EXTERNAL:
            bits = np.frombuffer(_sample(tensor, file.data_folder), "<u4")
            count = np.count_nonzero(bits[bits & _EXPONENT_BITS == 0] & _FRACTION_BITS)
            if count:
                shares[name] = float(count / bits.size)
    return shares


def multiplied_denormals(model: Model) -> tuple[float, list[str]]:
    """The subnormal share of the weights that are multiplied, and those weights, worst first."""
    if not (shares := model.denormal_shares):
        return 0.0, []
    weights = {
        name: graph.value(name).element_count or 0
        for graph, node in model.graph.walk()
        if node.op_type in PRODUCTS
        for name in node.inputs
        if graph.constant(name)
    }
    affected = sorted((name for name in shares if name in weights), key=lambda name: -shares[name])
    denormals = sum(shares[name] * weights[name] for name in affected)
    return denormals / max(1, sum(weights.values())), affected


def _named_weights(file: ModelFile) -> list[tuple[str, TensorProto]]:
    found = []
    for graph in all_graphs(file.proto.graph):
        found += [(tensor.name, tensor) for tensor in graph.initializer]
        constants = (node for node in graph.node if node.op_type == "Constant" and node.output)
        found += [(node.output[0], value.t) for node in constants for value in node.attribute]
    return found


def _sample(tensor: TensorProto, folder: Path) -> bytes:
    entries = reference(tensor)
    count = int(np.prod(tensor.dims))
    chunks = []
    with (folder / entries["location"]).open("rb", buffering=0) as data:
        for start in range(0, count, max(_SAMPLE_ELEMENTS, -(-count // _SAMPLE_COUNT))):
            data.seek(int(entries.get("offset") or 0) + 4 * start)
            chunk = data.read(4 * min(_SAMPLE_ELEMENTS, count - start))
            chunks.append(chunk[: len(chunk) // 4 * 4])
    return b"".join(chunks)
