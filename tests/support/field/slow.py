"""Models that are slow for their shape or their choice of operators."""

import numpy as np
from onnx import helper

from tests.support.field.builder import (
    BOOL,
    F32,
    I64,
    IMAGE,
    TOKENS,
    Builder,
    conv_weights,
    ints,
)


def initializers_as_inputs(fixed=False):
    """Weights that a caller may override, so BatchNormalization cannot be folded."""
    g, x = Builder(), "x"
    for w in conv_weights(g):
        x = g.op("Conv", x, w, pads=[1] * 4)
        x = g.op(
            "BatchNormalization",
            x,
            1 + g.noise(32, scale=0.1),
            g.noise(32, scale=0.1),
            g.noise(32, scale=0.1),
            np.ones(32, np.float32),
        )
        x = g.op("Relu", x)
    listed = [] if fixed else [(t.name, t.data_type, list(t.dims)) for t in g.initializers]
    return g.model([("x", F32, IMAGE), *listed], [(x, F32, IMAGE)])


def loop_over_rows(fixed=False):
    """A Loop that does one row of a MatMul in each turn."""
    g, rows, n = Builder(), 512, 32
    w = g.constant(g.noise(n, n, scale=0.2))
    if fixed:
        y = g.op("Relu", g.op("MatMul", "x", w))
    else:
        b = Builder("body_")
        row = b.op("Relu", b.op("MatMul", b.op("Gather", "x", "i"), w))
        go = b.op("Identity", "go")
        body = b.graph([("i", I64, []), ("go", BOOL, [])], [(go, BOOL, []), (row, F32, [n])])
        y = g.op("Loop", np.int64(rows), np.bool_(True), body=body)
    return g.model([("x", F32, [rows, n])], [(y, F32, [rows, n])])


def if_wrapper(fixed=False):
    """A CNN inside an If, reading its weights from the outer graph."""
    g = Builder()
    weights = [g.constant(w) for w in conv_weights(g)]

    def stack(b):
        x = "x"
        for w in weights:
            x = b.op("Relu", b.op("Conv", x, w, pads=[1] * 4))
        return x

    if fixed:
        y = stack(g)
    else:
        yes, no = Builder("then_"), Builder("else_")
        y = g.op(
            "If",
            g.op("Greater", g.op("ReduceMax", "x", keepdims=0), np.float32(0)),
            then_branch=yes.graph([], [(stack(yes), F32, IMAGE)]),
            else_branch=no.graph([], [(no.op("Identity", "x"), F32, IMAGE)]),
        )
    return g.model([("x", F32, IMAGE)], [(y, F32, IMAGE)])


def nonzero_masking(fixed=False):
    """A masked assignment spelt as NonZero, GatherND and ScatterND."""
    g, shape = Builder(), [256, 256]
    mask = g.op("Greater", "x", np.float32(0.5))
    if fixed:
        y = g.op("Where", mask, g.op("Mul", "x", np.float32(2)), "x")
    else:
        where = g.op("Transpose", g.op("NonZero", mask))
        y = g.op("ScatterND", "x", where, g.op("Mul", g.op("GatherND", "x", where), np.float32(2)))
    return g.model([("x", F32, shape)], [(y, F32, shape)])


def stft_odd_length(fixed=False):
    """An STFT whose frame length is not a power of two."""
    g, n, hop, samples = Builder(), 400, 160, 16000
    bins, frames = n // 2 + 1, (samples - n) // hop + 1
    window = np.hanning(n).astype(np.float32)
    if fixed:
        angle = 2 * np.pi * np.outer(np.arange(bins), np.arange(n)) / n
        basis = (np.stack([np.cos(angle), -np.sin(angle)], 1) * window).reshape(2 * bins, 1, n)
        y = g.op(
            "Conv",
            g.op("Reshape", "x", ints(1, 1, samples)),
            basis.astype(np.float32),
            strides=[hop],
        )
        y = g.op("Reshape", g.op("Transpose", y, perm=[0, 2, 1]), ints(1, frames, bins, 2))
    else:
        y = g.op("STFT", "x", np.int64(hop), window, np.int64(n), onesided=1)
    return g.model([("x", F32, [1, samples, 1])], [(y, F32, [1, frames, bins, 2])])


def einsum_as_matmul(fixed=False):
    """Einsum with a constant operand, which is not pre-packed as MatMul's is."""
    g, x = Builder(), "x"
    for _ in range(4):
        w = g.noise(384, 384, scale=0.05)
        x = g.op("MatMul", x, w.T.copy()) if fixed else g.op("Einsum", x, w, equation="bsi,oi->bso")
    return g.model([("x", F32, [1, 16, 384])], [(x, F32, [1, 16, 384])])


def zipmap_output(fixed=False):
    """A classifier that makes one dictionary for each row."""
    g, rows, classes = Builder(), 1000, 10
    y = g.op("Softmax", g.op("MatMul", "x", g.noise(20, classes)))
    if fixed:
        return g.model([("x", F32, [rows, 20])], [(y, F32, [rows, classes])])
    y = g.op("ZipMap", y, domain="ai.onnx.ml", classlabels_int64s=list(range(classes)))
    maps = helper.make_sequence_type_proto(
        helper.make_map_type_proto(I64, helper.make_tensor_type_proto(F32, []))
    )
    return g.model([("x", F32, [rows, 20])], [helper.make_value_info(y, maps)])


def layernorm_not_fused(fixed=False):
    """Layer normalization spelt with Reciprocal, which matches no fusion."""
    g, x, eps = Builder(), "x", np.float32(1e-5)
    for _ in range(4):
        gain, bias = 1 + g.noise(384, scale=0.1), g.noise(384, scale=0.1)
        if fixed:
            x = g.op("LayerNormalization", x, gain, bias, epsilon=float(eps))
        else:
            centred = g.op("Sub", x, g.op("ReduceMean", x, axes=[-1]))
            variance = g.op("ReduceMean", g.op("Mul", centred, centred), axes=[-1])
            inverse = g.op("Reciprocal", g.op("Sqrt", g.op("Add", variance, eps)))
            x = g.op("Add", g.op("Mul", g.op("Mul", centred, inverse), gain), bias)
    return g.model([("x", F32, TOKENS)], [(x, F32, TOKENS)])


def gelu_not_fused(fixed=False):
    """A spelling of GELU that matches no fusion."""
    g, x, f = Builder(), "x", np.float32
    for _ in range(4):
        if fixed:
            x = g.op("Gelu", x)
        else:
            erf = g.op("Erf", g.op("Mul", x, f(0.5**0.5)))
            x = g.op("Mul", x, g.op("Add", g.op("Mul", erf, f(0.5)), f(0.5)))
    return g.model([("x", F32, TOKENS)], [(x, F32, TOKENS)], opset=20, ir=9)


def attention_not_fused(fixed=False):
    """Attention with a NaN guard. The twin is equal only if no row is fully masked."""
    g, tokens, heads, width = Builder(), 512, 4, 32
    shape = [1, tokens, heads * width]
    q, k, v = (g.op("MatMul", "x", g.noise(shape[2], shape[2], scale=0.09)) for _ in range(3))
    if fixed:
        y = g.op("MultiHeadAttention", q, k, v, domain="com.microsoft", num_heads=heads)
    else:

        def split(t, perm):
            return g.op("Transpose", g.op("Reshape", t, ints(1, tokens, heads, width)), perm=perm)

        scores = g.op("MatMul", split(q, [0, 2, 1, 3]), split(k, [0, 2, 3, 1]))
        p = g.op("Softmax", g.op("Mul", scores, np.float32(width**-0.5)), axis=-1)
        p = g.op("Where", g.op("IsNaN", p), np.float32(0), p)
        y = g.op("Transpose", g.op("MatMul", p, split(v, [0, 2, 1, 3])), perm=[0, 2, 1, 3])
        y = g.op("Reshape", y, ints(*shape))
    return g.model([("x", F32, shape)], [(y, F32, shape)])


def free_dims_block_folding(fixed=False):
    """A position table that is computed from Shape. Feed it 64 tokens to compare with the twin."""
    g, n = Builder(), 256
    shape = [64 if fixed else "tokens", n]
    length = g.op("Gather", g.op("Shape", "x"), np.int64(0))
    steps = g.op("Cast", g.op("Range", np.int64(0), length, np.int64(1)), to=F32)
    table = g.op("Sin", g.op("Mul", g.op("Unsqueeze", steps, ints(1)), g.noise(1, n)))
    y = g.op("Add", "x", g.op("MatMul", table, g.noise(n, n, scale=0.06)))
    y = g.op("MatMul", y, g.noise(n, n, scale=0.06))
    return g.model([("x", F32, shape)], [(y, F32, shape)])


def unused_large_output(fixed=False):
    """A large second output, which is computed whether or not it is asked for."""
    g = Builder()
    hidden = g.op("Relu", g.op("MatMul", "x", g.noise(64, 64, scale=0.1)))
    outputs = [(g.op("ReduceMean", hidden, axes=[0]), F32, [1, 64])]
    if not fixed:
        outputs.append((g.op("MatMul", hidden, g.noise(64, 4096, scale=0.1)), F32, [128, 4096]))
    return g.model([("x", F32, [128, 64])], outputs)


def arena_keeps_peak():
    """A sound model whose memory grows with the square of its input's length."""
    g = Builder()
    y = g.op("Softmax", g.op("MatMul", "x", g.op("Transpose", "x")))
    y = g.op("MatMul", y, "x")
    return g.model([("x", F32, ["tokens", 8])], [(y, F32, ["tokens", 8])])


def thread_pool_workload():
    """A sound model with enough work to keep a thread pool busy."""
    g, x = Builder(), "x"
    for w in conv_weights(g, 8):
        x = g.op("Relu", g.op("Conv", x, w, pads=[1] * 4))
    return g.model([("x", F32, IMAGE)], [(x, F32, IMAGE)])
