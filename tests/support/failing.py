"""Small models that fail, each for one reason."""

import numpy as np

from tests.support.models import noise, parse


def positions(length):
    text = """g (float[1,frames,4] x) => (float[1,frames,4] y) {
        s = Shape(x)  n = Gather(s, one)  p = Slice(positions, zero, n, one)
        r = Relu(x)  [add] a = Add(r, p)  y = MatMul(a, w) }"""
    return parse(text, positions=noise(1, length, 4), w=noise(4, 4), one=[1], zero=[0])


def strided():
    text = """g (float[1,1,h,w] x) => (float[1,1,a,b] y) {
        p = MaxPool<kernel_shape=[16,16], strides=[16,16]>(x)
        u = Resize(p, "", scales)  y = Add(x, u) }"""
    return parse(text, scales=np.float32([1, 1, 16, 16]))


def cubic_resize():
    """ORT 1.32 moves the Transposes through a Resize that cannot take channels last."""
    text = """g (float16[1,h,w,3] x) => (float16[1,4,4,3] y) {
        k = Pow(two, two)  a = Mul(x, secret)  t = Transpose<perm=[0,3,1,2]>(a)
        r = Resize<mode="cubic">(t, "", "", sizes)  u = Transpose<perm=[0,2,3,1]>(r)
        v = Abs(u)  y = Mul(v, k) }"""
    weights = {"two": np.float16(2), "secret": noise(3, dtype=np.float16)}
    return parse(text, sizes=[1, 3, 4, 4], **weights)


def skip_norm():
    """ORT 1.20.0 loses this operator's float16 weights."""
    text = """g (float16[1,n,8] x) => (float16[1,n,8] y) {
        r = Relu(x)  y = com.microsoft.SkipLayerNormalization(r, x, gain, bias) }"""
    gain, bias = (noise(8, seed=seed, dtype=np.float16) for seed in (1, 2))
    return parse(text, imports={"com.microsoft": 1}, gain=gain, bias=bias)
