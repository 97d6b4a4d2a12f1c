"""Models on which a careless fix is wrong only for some inputs, each with such an input."""

from typing import NamedTuple

import numpy as np
from onnx import ModelProto

from tests.support.models import noise, parse
from tests.support.rewriting import integers


class Trap(NamedTuple):
    model: ModelProto
    careless: ModelProto
    """What the fix would make of it by a guess."""
    feeds: dict
    keywords: dict
    """Of `ortdoctor.fix`."""
    rewrite: str = ""


def first_detections():
    def detector(count):
        text = f"""g (float[1,400] scores) => (int64[n] kept, int64[1] count) {{
            row = Reshape (scores, flat) high = Greater (row, limit) places = NonZero (high)
            ids = Reshape (places, flat) kept = Slice (ids, zero, most) count = {count} }}"""
        numbers = {"flat": integers(-1), "zero": integers(0), "most": integers(50)}
        return parse(text, limit=np.float32(0.3), **numbers)

    scores = np.float32([[1, 1, 1] + [0] * 397])
    keywords = {"freeze": True, "shapes": {"scores": (1, 400)}}
    return Trap(detector("Shape (kept)"), detector("Identity (most)"), {"scores": scores}, keywords)


def mean_of_the_first_tokens():
    def pooled(mean):
        text = f"""g (float[batch,tokens,512] x) => (float[?,?,512] y) {{
            first = Slice (x, zero, most, axis) y = {mean} }}"""
        shares = np.full((1, 4), 1 / 4, np.float32)
        return parse(text, zero=integers(0), most=integers(4), axis=integers(1), shares=shares)

    models = pooled("ReduceMean <axes = [1]> (first)"), pooled("MatMul (shares, first)")
    return Trap(*models, {"x": noise(1, 3, 512)}, {}, "reduce-to-matmul")


def resize_to_a_fixed_side():
    def resized(opset, resize):
        text = f"""g (float[1,3,height,width] x) => (float[1,3,?,?] y) {{
            shape = Shape (x) sizes = Cast <to = 1> (shape) scales = Div (wanted, sizes)
            y = {resize} }}"""
        return parse(text, opset=opset, wanted=np.float32([1, 3, 700, 700]))

    enlarging = 'Resize <nearest_mode = "floor", coordinate_transformation_mode = "asymmetric">'
    models = resized(10, "Resize (x, scales)"), resized(13, f'{enlarging} (x, "", scales)')
    return Trap(*models, {"x": noise(1, 3, 900, 40)}, {"opset": 13})


def keys_shared_by_the_batch():
    def attention(body):
        inputs = "float[batch,n,8] q, float[batch,m,8] k, float[batch,m,8] v"
        sizes = {"heads": integers(0, 0, 2, 4), "joined": integers(0, 0, 8)}
        text = f"g ({inputs}) => (float[?,?,8] y) {{ {body} }}"
        return parse(text, imports={"com.microsoft": 1}, half=np.float32(0.5), **sizes)

    spelt = attention("""q4 = Reshape (q, heads) k4 = Reshape (k, heads) v4 = Reshape (v, heads)
        qt = Transpose <perm = [0,2,1,3]> (q4) kt = Transpose <perm = [0,2,3,1]> (k4)
        vt = Transpose <perm = [0,2,1,3]> (v4) s = MatMul (qt, kt) h = Mul (s, half)
        p = Softmax (h) c = MatMul (p, vt) t = Transpose <perm = [0,2,1,3]> (c)
        y = Reshape (t, joined)""")
    fused = attention("y = com.microsoft.MultiHeadAttention <num_heads = 2> (q, k, v)")
    feeds = {"q": noise(4, 5, 8), "k": noise(1, 7, 8), "v": noise(1, 7, 8, seed=1)}
    return Trap(spelt, fused, feeds, {}, "attention")


def no_detections():
    def convolved(source):
        text = f"""g (float[batch,176,t] x) => (float[batch,176,t] y) {{
            {source} y = Conv <pads = [2, 2]> (z, w) }}"""
        return parse(text, w=noise(176, 176, 5, scale=0.03), shape=integers(0, 176, -1))

    models = convolved("z = Relu (x)"), convolved("r = Relu (x) z = Reshape (r, shape)")
    return Trap(*models, {"x": noise(0, 176, 9)}, {}, "winograd")


def threshold_with_a_default():
    def scored(inputs, body="y = Sub (s, threshold)"):
        text = f"g (float[n,8] x, {inputs}) => (float[n,8] y) {{ s = MatMul (x, w) {body} }}"
        return parse(text, w=noise(8, 8), threshold=np.float32(0.25), baked=np.float32(0.25))

    model = scored("float[8,8] w, float threshold")
    feeds = {"x": noise(1, 8), "threshold": np.array(2, np.float32)}
    careless = scored("float threshold", "y = Sub (s, baked)")
    return Trap(model, careless, feeds, {"simplify": True}, "constant-initializers")


def large_ids():
    def halved(body):
        return parse(f"g (int64[n,m] ids) => (int64[n,m] y) {{ {body} }}")

    careless = halved("f = Cast <to = 1> (ids) y = Cast <to = 7> (f)")
    return Trap(
        halved("y = Identity (ids)"), careless, {"ids": integers(2**40 + 1)[None]}, {"opset": 13}
    )


def bright_pixels():
    def rectified(body):
        text = f"g (float[n,3,h,w] image) => (float[n,3,h,w] y) {{ y = {body} }}"
        return parse(text, zero=np.float32(0), six=np.float32(6))

    models = rectified("Relu (image)"), rectified("Clip (image, zero, six)")
    return Trap(*models, {"image": noise(1, 3, 4, 4, scale=200)}, {"simplify": True})


def clamp_after_a_normalization():
    def normalized(end):
        text = f"""g (float[n,64] x) => (float[n,64] y) {{
            m = ReduceMean <axes = [-1]> (x) c = Sub (x, m) s = Mul (c, c)
            v = ReduceMean <axes = [-1]> (s) e = Add (v, tiny) r = Sqrt (e)
            u = Div (c, r) {end} }}"""
        return parse(text, tiny=np.float32(1e-9), most=np.float32(7))

    models = normalized("y = Min (u, most)"), normalized("y = Identity (u)")
    return Trap(*models, {"x": np.eye(1, 64, dtype=np.float32)}, {}, "layer-norm")


def switch_with_a_default():
    def switched(condition):
        text = f"""g (float[n,t] x, bool norm) => (float[n,t] y, float was) {{
            was = Cast <to = 1> (norm) s = Shape (x) l = Gather (s, one) long = Greater (l, k)
            y = If (long) <else_branch = e () => (float[n,t] b) {{ b = Relu (x) }},
                then_branch = t () => (float[n,t] a) {{ a = If ({condition}) <
                    then_branch = u () => (float[n,t] c) {{ c = Tanh (x) }},
                    else_branch = v () => (float[n,t] d) {{ d = Neg (x) }}> }}> }}"""
        return parse(text, norm=False, off=False, one=np.int64(1), k=np.int64(64))

    feeds, keywords = (
        {"x": noise(1, 99), "norm": np.array(True)},
        {"freeze": True, "dims": {"n": 1}},
    )
    return Trap(switched("norm"), switched("off"), feeds, keywords)


def state_with_a_default():
    def cell(state):
        text = f"""g (float[1,8] x, float[1,8] h, float[8,8] u) => (float[1,8] y) {{
            a = MatMul ({state}, u) y = Add (x, a) }}"""
        return parse(text, u=noise(8, 8), h=np.zeros((1, 8), "f"), baked=np.zeros((1, 8), "f"))

    feeds = {"x": noise(1, 8), "h": noise(1, 8, seed=1)}
    return Trap(cell("h"), cell("baked"), feeds, {"simplify": True}, "constant-initializers")


TRAPS = [
    clamp_after_a_normalization,
    switch_with_a_default,
    state_with_a_default,
    first_detections,
    mean_of_the_first_tokens,
    resize_to_a_fixed_side,
    keys_shared_by_the_batch,
    no_detections,
    threshold_with_a_default,
    large_ids,
    bright_pixels,
]
