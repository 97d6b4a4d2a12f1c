"""Models that are slow for the type of their numbers."""

import numpy as np

from tests.support.field.builder import (
    F16,
    F32,
    IMAGE,
    Builder,
    conv_weights,
)


def denormal_weights(fixed=False):
    """Half of each Conv's weights are subnormal."""
    g, x = Builder(), "x"
    for w in conv_weights(g):
        w[:, ::2] = 0 if fixed else w[:, ::2] * np.float32(1e-38)
        x = g.op("Relu", g.op("Conv", x, w, pads=[1] * 4))
    return g.model([("x", F32, IMAGE)], [(x, F32, IMAGE)])


def _to_int8(w, dtype=np.int8):
    scale = np.float32(np.abs(w).max() / 127)
    zero = dtype(0 if dtype is np.int8 else 128)
    return (np.round(w / scale) + int(zero)).astype(dtype), scale, zero


def _dynamic_conv(g, x, w, dtype, **attrs):
    q, w_scale, w_zero = _to_int8(w, dtype)
    xq, x_scale, x_zero = g.op("DynamicQuantizeLinear", x, outputs=3)
    y = g.op("Cast", g.op("ConvInteger", xq, q, x_zero, w_zero, **attrs), to=F32)
    return g.op("Mul", y, g.op("Mul", x_scale, w_scale))


def dynamic_quant_conv(fixed=False):
    """ConvInteger, with a quantize, a cast and a rescale for each layer."""
    g, x = Builder(), "x"
    for _ in range(3):
        for w, attrs in (
            (g.noise(32, 1, 3, 3, scale=0.4), {"group": 32, "pads": [1] * 4}),
            (g.noise(32, 32, 1, 1, scale=0.25), {}),
        ):
            x = g.op("Conv", x, w, **attrs) if fixed else _dynamic_conv(g, x, w, np.uint8, **attrs)
            x = g.op("Relu", x)
    return g.model([("x", F32, IMAGE)], [(x, F32, IMAGE)])


def conv_integer_signed_weights(fixed=False):
    """ConvInteger with int8 weights. The twin's are uint8, and it is still slower than float."""
    g, x = Builder(), "x"
    for w in conv_weights(g):
        x = g.op("Relu", _dynamic_conv(g, x, w, np.uint8 if fixed else np.int8, pads=[1] * 4))
    return g.model([("x", F32, IMAGE)], [(x, F32, IMAGE)])


def qoperator_signed_activations(fixed=False):
    """QLinearConv with int8 activations, which has no fast path on x64."""
    g = Builder()
    scale, zero = np.float32(0.05), np.uint8(128) if fixed else np.int8(0)
    x = g.op("QuantizeLinear", "x", scale, zero)
    for w in conv_weights(g):
        x = g.op("QLinearConv", x, scale, zero, *_to_int8(w), scale, zero, pads=[1] * 4)
    x = g.op("DequantizeLinear", x, scale, zero)
    return g.model([("x", F32, IMAGE)], [(x, F32, IMAGE)])


def weight_only_dequantize(fixed=False):
    """int8 weights that are turned back into floats on every run."""
    g, x = Builder(), "x"
    for _ in range(4):
        q, scale, zero = _to_int8(g.noise(384, 384, scale=0.07))
        w = q.astype(np.float32) * scale if fixed else g.op("DequantizeLinear", q, scale, zero)
        x = g.op("Relu", g.op("Gemm", x, w, transB=1))
    return g.model([("x", F32, [1, 384])], [(x, F32, [1, 384])])


def matmulnbits_accuracy_level(fixed=False):
    """4-bit MatMul that multiplies in float32."""
    g, x, n = Builder(), "x", 1024
    level = {"accuracy_level": 4} if fixed else {}
    for _ in range(3):
        packed = g.rng.randint(0, 256, (n, n // 128, 64)).astype(np.uint8)
        scales = np.full(n * n // 128, 0.007, np.float32)
        x = g.op(
            "MatMulNBits",
            x,
            packed,
            scales,
            domain="com.microsoft",
            K=n,
            N=n,
            bits=4,
            block_size=128,
            **level,
        )
    return g.model([("x", F32, [16, n])], [(x, F32, [16, n])])


def fp16_conv_on_cpu(fixed=False):
    """A float16 CNN, whose casts kept older releases from optimizing it."""
    g = Builder()
    dtype = np.float32 if fixed else np.float16
    x = "x" if fixed else g.op("Cast", "x", to=F16)
    for _ in range(3):
        depthwise, pointwise = g.noise(32, 1, 3, 3, scale=0.4), g.noise(32, 32, 1, 1, scale=0.25)
        x = g.op(
            "Relu",
            g.op("Conv", x, depthwise.astype(np.float16).astype(dtype), group=32, pads=[1] * 4),
        )
        x = g.op("Relu", g.op("Conv", x, pointwise.astype(np.float16).astype(dtype)))
    x = x if fixed else g.op("Cast", x, to=F32)
    return g.model([("x", F32, IMAGE)], [(x, F32, IMAGE)])


def fp16_matmul_on_cpu(fixed=False):
    """float16 weights, which older releases cast on every run."""
    g = Builder()
    x = "x" if fixed else g.op("Cast", "x", to=F16)
    for _ in range(4):
        w = g.noise(384, 384, scale=0.07, dtype=np.float16)
        x = g.op("Relu", g.op("MatMul", x, w.astype(np.float32) if fixed else w))
    x = x if fixed else g.op("Cast", x, to=F32)
    return g.model([("x", F32, [1, 384])], [(x, F32, [1, 384])])
