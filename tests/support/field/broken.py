"""Models that fail to load, fail to run, or give wrong outputs."""

import numpy as np
from onnx import TensorProto

from tests.support.field.builder import (
    F16,
    F32,
    F64,
    Builder,
    ints,
)


def _one_layer(**versions):
    g = Builder()
    y = g.op("Relu", g.op("MatMul", "x", g.noise(32, 32)))
    return g.model([("x", F32, [1, 32])], [(y, F32, [1, 32])], **versions)


def ir_version_too_new(fixed=False):
    """An IR version that no known release loads."""
    return _one_layer(ir=8 if fixed else 15)


def opset_too_new(fixed=False):
    """An opset that no known release loads."""
    return _one_layer(opset=17 if fixed else 30)


def float64_conv(fixed=False):
    """Conv in float64, for which the CPU has no kernel."""
    g, shape = Builder(), [1, 4, 8, 8]
    w = g.noise(4, 4, 3, 3)
    if fixed:
        y = g.op("Conv", "x", w, pads=[1] * 4)
    else:
        y = g.op(
            "Cast",
            g.op("Conv", g.op("Cast", "x", to=F64), w.astype(np.float64), pads=[1] * 4),
            to=F32,
        )
    return g.model([("x", F32, shape)], [(y, F32, shape)])


def batch_baked_into_reshape(fixed=False):
    """A free batch, and a Reshape that still holds the traced one."""
    g = Builder()
    y = g.op("MatMul", g.op("Reshape", "x", ints(-1 if fixed else 1, 64)), g.noise(64, 10))
    return g.model([("x", F32, ["batch", 4, 4, 4])], [(y, F32, ["batch", 10])])


def external_data_missing(fixed=False):
    """A weight that points to a file which is not there."""
    model = _one_layer()
    if not fixed:
        weight = model.graph.initializer[0]
        weight.external_data.add(key="location", value="field_case_weights.bin")
        weight.external_data.add(key="length", value=str(len(weight.raw_data)))
        weight.data_location = TensorProto.EXTERNAL
        weight.ClearField("raw_data")
    return model


def saved_with_gpu_copy_nodes(fixed=False):
    """A graph saved from a CUDA session, with that session's copy nodes."""
    g = Builder()
    y = g.op("Relu", "x")
    y = g.op("Neg", y if fixed else g.op("MemcpyToHost", y))
    return g.model([("x", F32, [1, 32])], [(y, F32, [1, 32])])


def saved_at_level_all(fixed=False, block=8):
    """Conv weights tiled for one processor: in blocks of 8 for AVX2, and of 16 for AVX-512."""
    g, c, shape = Builder(), 32, [1, 32, 16, 16]
    w = g.noise(c, c, 3, 3, scale=0.08)
    if fixed:
        y = g.op("Conv", "x", w, pads=[1] * 4)
    else:
        tiled = (
            w.reshape(c // block, block, c // block, block, 3, 3)
            .transpose(0, 2, 4, 5, 3, 1)
            .reshape(w.shape)
        )
        nchwc = {"domain": "com.microsoft.nchwc"}
        y = g.op("Conv", g.op("ReorderInput", "x", **nchwc), tiled, pads=[1] * 4, **nchwc)
        y = g.op("ReorderOutput", y, channels=c, **nchwc)
    return g.model([("x", F32, shape)], [(y, F32, shape)])


def fp16_layernorm_optimizer_crash(fixed=False):
    """Layer normalization spelt out in float16, on which one optimizer used to fail."""
    g = Builder()
    dtype = np.float32 if fixed else np.float16
    x = "x" if fixed else g.op("Cast", "x", to=F16)
    for _ in range(2):
        centred = g.op("Sub", x, g.op("ReduceMean", x, axes=[-1]))
        variance = g.op("ReduceMean", g.op("Pow", centred, dtype(2)), axes=[-1])
        x = g.op("Div", centred, g.op("Sqrt", g.op("Add", variance, dtype(1e-4))))
        x = g.op(
            "Add",
            g.op("Mul", x, (1 + g.noise(32, scale=0.1)).astype(dtype)),
            g.noise(32, dtype=dtype),
        )
    x = x if fixed else g.op("Cast", x, to=F32)
    return g.model([("x", F32, [1, 8, 32])], [(x, F32, [1, 8, 32])], opset=14)
