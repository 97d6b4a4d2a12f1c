"""Small models for tests."""

import numpy as np
import onnx
from onnx import numpy_helper


def parse(text, *, opset=17, ir_version=8, imports=None, **weights):
    """A model from a graph in ONNX's text syntax. Keyword arrays become initializers."""
    domains = ", ".join(f'"{d}": {v}' for d, v in {"": opset, **(imports or {})}.items())
    model = onnx.parser.parse_model(f"<ir_version: {ir_version}, opset_import: [{domains}]> {text}")
    for name, array in weights.items():
        model.graph.initializer.append(numpy_helper.from_array(np.asarray(array), name))
    return model


def noise(*shape, scale=1.0, seed=0, dtype=np.float32):
    return (np.random.default_rng(seed).standard_normal(shape) * scale).astype(dtype)


def save(model, folder, name="model.onnx"):
    path = folder / name
    path.write_bytes(model.SerializeToString())
    return path
