"""Seeded models of one node, with the types, shapes and attributes that providers look at.

The node's first result goes on to an Add, so that a provider has a reason to keep its partition.
Some of the models are invalid, and are for the caller to leave out.
"""

import math
import random
from typing import Any

import numpy as np
from onnx import ModelProto, TensorProto, ValueInfoProto, helper, numpy_helper

Shape = list[int]

_UNARY = """Sigmoid Tanh Relu LeakyRelu Sqrt Reciprocal Erf Round Sin Cos Ceil Elu Exp Gelu Softplus
    HardSigmoid Identity Transpose QuickGelu Softmax Flatten Abs Neg Log Floor LogSoftmax"""
_BINARY = "Add Sub Mul Div Max Min Pow And Or"
_REDUCTIONS = "ReduceMean ReduceSum ReduceMax ReduceMin ReduceProd ReduceL2"
_OTHERS = """AveragePool MaxPool GlobalAveragePool GlobalMaxPool LayerNormalization Where Unsqueeze
    InstanceNormalization GroupNormalization ArgMax BatchNormalization Cast Clip Concat Conv Tile
    ConvTranspose DepthToSpace FusedConv Gather GatherND Gemm GridSample LRN MatMul Pad PRelu
    Reshape Resize Shape Slice Split Squeeze Expand"""
OPERATORS = sorted(f"{_UNARY} {_BINARY} {_REDUCTIONS} {_OTHERS}".split())
_ORT_DOMAIN = {"QuickGelu", "FusedConv"}
_FIRST_OPSET = {"Gelu": 20, "GroupNormalization": 21, "LayerNormalization": 17, "GridSample": 16}
_FIRST_OPSET |= dict.fromkeys(("Pad", "Resize", "Slice", "Clip", "GatherND", "Round"), 11)
_DTYPES = ["float32"] * 9 + ["float16"] * 2 + ["int64", "int64", "int32", "bool", "float64"]


def one_node_model(op_type: str, rng: random.Random) -> ModelProto:
    draft = _Draft(op_type, rng)
    if op_type in _REDUCTIONS.split():
        draft.reduction()
    elif op_type in _BINARY.split():
        draft.binary()
    else:
        getattr(draft, _MAKERS.get(op_type, op_type.lower()), draft.unary)()
    return draft.model()


_MAKERS = {
    **dict.fromkeys(("AveragePool", "MaxPool", "GlobalAveragePool", "GlobalMaxPool"), "pool"),
    **dict.fromkeys(("Conv", "ConvTranspose", "FusedConv"), "conv"),
    **{f"{kind}Normalization": "normalization" for kind in ("Instance", "Group", "Batch")},
}


class _Draft:
    def __init__(self, op_type: str, rng: random.Random) -> None:
        self.op_type, self.rng = op_type, rng
        self.opset = max(self.pick(9, 11, 12, 13, 17, 18, 19, 21), _FIRST_OPSET.get(op_type, 0))
        self.dtype = self.result_dtype = "bool" if op_type in ("And", "Or") else self.pick(*_DTYPES)
        self.inputs: list[str] = []
        self.outputs = ["y0"]
        self.attributes: dict[str, Any] = {}
        self.fed: list[ValueInfoProto] = []
        self.stored: list[TensorProto] = []

    def model(self) -> ModelProto:
        domain = "com.microsoft" if self.op_type in _ORT_DOMAIN else ""
        nodes = [helper.make_node(self.op_type, self.inputs, self.outputs, "first", None, domain)]
        nodes[0].attribute.extend(helper.make_attribute(*pair) for pair in self.attributes.items())
        last = "And" if self.result_dtype == "bool" else "Add"
        nodes.append(helper.make_node(last, ["y0", "y0"], ["z"], "last"))
        # ORT leaves no trace of a float16 result that only CPU nodes read.
        outputs = [
            ValueInfoProto(name=name) for name in ["z", *self.outputs[self.dtype != "float16" :]]
        ]
        graph = helper.make_graph(nodes, "g", self.fed, outputs, self.stored)
        imports = [helper.make_opsetid("", self.opset), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, opset_imports=imports, ir_version=10)

    def pick(self, *choices: Any) -> Any:
        return self.rng.choice(choices)

    def seldom(self, chance: float = 0.15) -> bool:
        return self.rng.random() < chance

    def maybe(self, name: str, *values: Any, since: int = 0, chance: float = 0.2) -> Any:
        if self.opset >= since and self.seldom(chance):
            self.attributes[name] = self.pick(*values)
        return self.attributes.get(name)

    def sizes(self, *ranks: int) -> Shape:
        rank = self.pick(*ranks or (0, 1, 2, 2, 3, 3, 4, 4, 4, 5, 6))
        return [0 if self.seldom(0.01) else self.pick(1, 2, 4, 4, 6) for _ in range(rank)]

    def feed(self, shape: Shape, dtype: str = "", *, may_be_free: bool = True) -> Shape:
        name, free = f"x{len(self.inputs)}", may_be_free and self.seldom(0.35)
        dims = [f"n{at}" if free and self.seldom(0.4) else n for at, n in enumerate(shape)]
        code = helper.np_dtype_to_tensor_dtype(np.dtype(dtype or self.dtype))
        unranked = may_be_free and self.seldom(0.02)
        self.fed.append(helper.make_tensor_value_info(name, code, None if unranked else dims))
        self.inputs.append(name)
        return shape

    def store(self, data: Any, dtype: str = "int64", *, fed: float = 0.12) -> None:
        array = np.array(data, dtype)
        if self.seldom(fed):
            self.feed(list(array.shape), dtype, may_be_free=False)
        else:
            self.inputs.append(f"w{len(self.inputs)}")
            self.stored.append(numpy_helper.from_array(array, self.inputs[-1]))

    def weight(self, shape: Shape, *, fed: float = 0.12) -> None:
        self.store(np.full(shape, 2), self.dtype, fed=fed)

    def listed(self, name: str, values: list[int], input_since: int) -> None:
        if self.opset >= input_since:
            self.store(values)
        elif values:
            self.attributes[name] = values

    def axis(self, rank: int) -> int:
        return self.rng.randrange(-rank if self.opset >= 11 else 0, rank) if rank else 0

    def unary(self) -> None:
        shape = self.feed(self.sizes())
        if self.op_type in ("Softmax", "Flatten"):
            self.maybe("axis", self.axis(len(shape)), chance=0.6)
        if self.op_type == "Gelu":
            self.maybe("approximate", "tanh")

    def binary(self) -> None:
        shape = self.feed(self.sizes())
        if self.op_type == "Pow" and self.seldom(0.3):
            self.store(3, self.pick("int64", "float32"))
        else:
            self.weight(shape[self.rng.randint(0, len(shape)) :], fed=0.5)
        if self.op_type == "Max" and self.seldom():
            self.weight([], fed=0.5)

    def reduction(self) -> None:
        shape, since = self.feed(self.sizes()), 13 if self.op_type == "ReduceSum" else 18
        if not self.seldom(0.3):
            self.listed("axes", [] if self.seldom(0.3) else [self.axis(len(shape))], since)
        self.maybe("noop_with_empty_axes", 1, since=since, chance=0.4)
        self.maybe("keepdims", 0)

    def argmax(self) -> None:
        self.attributes["axis"] = self.axis(len(self.feed(self.sizes())))
        self.maybe("select_last_index", 1, since=12)
        self.maybe("keepdims", 0)
        self.result_dtype = "int64"

    def cast(self) -> None:
        self.feed(self.sizes())
        self.result_dtype = self.pick("float32", "float16", "int32", "int64", "bool", "float64")
        self.attributes["to"] = helper.np_dtype_to_tensor_dtype(np.dtype(self.result_dtype))

    def clip(self) -> None:
        self.feed(self.sizes())
        for bound in (0, 6)[: self.pick(0, 1, 2, 2)]:
            self.inputs.append("") if self.seldom() else self.store(bound, self.dtype)

    def concat(self) -> None:
        shape = self.feed(self.sizes(1, 2, 3, 4, 4, 4, 4, 5))
        for _ in range(self.pick(0, 1, 1, 1, 2)):
            self.weight(shape, fed=0.5)
        self.attributes["axis"] = self.pick(1, self.axis(len(shape)))

    def conv(self) -> None:
        spatial = self.pick(1, 2, 2, 2, 3)
        self.feed([1, 4, *(20_000 if self.seldom(0.05) else 8 for _ in range(spatial))])
        self.weight([4, 4, *[3] * spatial])
        if self.seldom(0.5):
            self.weight([4])
        if not self.maybe("auto_pad", "SAME_UPPER", "SAME_LOWER", "VALID"):
            self.maybe("pads", [1] * 2 * spatial, [0] * spatial + [1] * spatial, chance=0.5)
        self.maybe("kernel_shape", [3] * spatial, chance=0.5)
        self.maybe("strides", [2] * spatial, chance=0.5)
        self.maybe("dilations", [2] * spatial)
        if self.op_type == "ConvTranspose":
            self.maybe("output_padding", [1] * spatial, [0] * spatial)
            self.maybe("output_shape", [10] * spatial, chance=0.1)
        if self.op_type == "FusedConv":
            activation = self.maybe("activation", "Relu", "Tanh", "LeakyRelu", "Clip", chance=1)
            if count := {"LeakyRelu": 1, "Clip": 2}.get(activation):
                self.attributes["activation_params"] = [0.5, 6.0][:count]

    def pool(self) -> None:
        spatial = len(self.feed([1, 2, *[8] * self.pick(1, 2, 2, 2, 2, 3)])) - 2
        if self.op_type.startswith("Global"):
            return
        self.attributes["kernel_shape"] = [2] * spatial
        self.maybe("ceil_mode", 1, 0, since=10)
        self.maybe("auto_pad", "SAME_UPPER", "SAME_LOWER")
        self.maybe("dilations", [2] * spatial, [1] * spatial, since=19)
        if self.op_type == "MaxPool":
            self.maybe("storage_order", 1)
            self.outputs += ["y1"] * self.seldom()

    def normalization(self) -> None:
        self.feed([2, 4, *self.sizes(0, 1, 2, 2, 2, 3)])
        for _ in range(4 if self.op_type == "BatchNormalization" else 2):
            self.weight([4], fed=0.06)
        if self.op_type == "GroupNormalization":
            self.attributes["num_groups"] = 2

    def layernormalization(self) -> None:
        shape = self.feed(self.sizes(1, 2, 3, 4, 5))
        for _ in range(self.pick(1, 2)):
            self.weight(shape[-1:])
        self.outputs += ["y1"] * self.seldom()

    def depthtospace(self) -> None:
        self.feed([self.pick(1, 2), 8, 3, 3])
        self.attributes["blocksize"] = 2
        self.maybe("mode", "CRD", "CRD", "DCR", since=11, chance=0.6)

    def expand(self) -> None:
        self.store([2, *self.feed(self.sizes(1, 2))])

    def gather(self) -> None:
        self.attributes["axis"] = self.axis(len(self.feed(self.sizes(1, 2, 3, 4, 5))))
        self.store(np.zeros(self.sizes(0, 0, 1, 2, 3)), self.pick("int64", "int32"), fed=0.4)

    def gathernd(self) -> None:
        shape = self.feed(self.sizes(2, 3, 4))
        self.store(np.zeros([shape[0], *self.sizes(0, 1), self.pick(1, 1, 2)]))
        self.maybe("batch_dims", 1, since=12)

    def gemm(self) -> None:
        self.feed([4, 4])
        self.weight([6, 4] if self.maybe("transB", 1, chance=0.5) else [4, 6], fed=0.3)
        if self.opset < 11 or self.seldom(0.7):
            self.weight(self.pick([], [1], [6], [1, 6], [4, 6], [4, 1], [1, 1]))
        for name, value in (("transA", 1), ("alpha", 0.5), ("beta", 0.5)):
            self.maybe(name, value, chance=0.1)

    def gridsample(self) -> None:
        spatial = self.pick(2, 2, 2, 3)
        self.feed([1, 2, *[4] * spatial])
        self.feed([1, *[3] * spatial, spatial])
        prefix = "" if self.opset >= 20 else "bi"
        self.maybe("mode", "nearest", f"{prefix}linear", f"{prefix}cubic", chance=0.5)
        self.maybe("padding_mode", "border", "reflection", chance=0.6)
        self.maybe("align_corners", 1, chance=0.5)

    def lrn(self) -> None:
        self.feed(self.sizes())
        self.attributes["size"] = 3

    def matmul(self) -> None:
        self.feed([4] * self.pick(1, 2, 2, 2, 3, 4))
        self.weight([4] * self.pick(1, 2, 2, 2, 3), fed=0.3)

    def pad(self) -> None:
        rank = len(self.feed(self.sizes(1, 2, 3, 4, 4, 5)))
        axes = [self.axis(rank)] if self.opset >= 18 and self.seldom(0.4) else []
        early = 0 if axes or self.seldom(0.3) else max(0, rank - 2)
        side = [0] * early + [self.pick(0, 1, 1, 1, 1, 2) for _ in range(len(axes) or rank - early)]
        self.store(side + side[:-1] + [-1 if self.seldom(0.1) else 1])
        self.maybe("mode", "reflect", "reflect", "reflect", "edge", "constant", chance=0.7)
        if axes or self.seldom(0.6):
            self.inputs.append("") if self.seldom() else self.store(1, self.dtype)
        if axes:
            self.store(axes)

    def prelu(self) -> None:
        shape = self.feed(self.sizes(2, 3, 4, 4, 5))
        channels = shape[-3:][0]
        self.weight(
            self.pick([], [1], [1, 1, 1], [channels, 1, 1], [1, channels, 1, 1], shape[-1:])
        )

    def reshape(self) -> None:
        count = math.prod(self.feed(self.sizes()))
        self.store(self.pick([-1], [count], [0, -1], [1, 1, 1, 1, -1], [1] * 5 + [-1], []))
        self.maybe("allowzero", 1, since=14)

    def resize(self) -> None:
        shape = self.feed([1, 2, 6, 8, 12][: self.pick(2, 3, 4, 4, 4, 4, 4, 5)])
        scales = [1.0] * (len(shape) - 2) + self.pick(
            *(
                [2, 2],
                [2, 2],
                [2, 3],
                [1, 2],
                [1.5, 2],
                [0.5, 0.5],
                [0.5, 1],
                [0.5, 2],
                [0.25, 0.25],
            )
        )
        scales[1] *= 2 if self.seldom(0.08) else 1
        if self.maybe("axes", [len(shape) - 2, -1], since=18):
            shape, scales = shape[-2:], scales[-2:]
        self.store([], "float32", fed=0) if self.opset < 13 else self.inputs.append("")
        if self.seldom(0.5):
            self.store(scales, "float32")
        else:
            self.store([], "float32", fed=0) if self.opset < 13 else self.inputs.append("")
            self.store([max(1, int(n * scale)) for n, scale in zip(shape, scales, strict=True)])
        self.maybe("mode", "linear", "linear", "linear", "cubic", chance=0.5)
        self.maybe("nearest_mode", "floor", chance=0.85)
        others = ("align_corners", "pytorch_half_pixel", "half_pixel")
        self.maybe("coordinate_transformation_mode", *["asymmetric"] * 5, *others, chance=0.9)
        self.maybe("antialias", 1, since=18, chance=0.05)
        self.maybe("exclude_outside", 1, chance=0.03)

    def shape(self) -> None:
        self.feed(self.sizes())
        self.maybe("start", 0, 1, -1, since=15, chance=0.4)
        self.maybe("end", 1, 2, -1, since=15, chance=0.4)
        self.result_dtype = "int64"

    def slice(self) -> None:
        rank = len(self.feed(self.sizes(1, 2, 3, 4, 5)))
        start, end, step = self.pick((0, 1, 1), (1, 99, 2), (-1, -99, -1), (2, 0, -1), (1, 1, 1))
        for values in [[start], [end], [self.axis(rank)], [step]][: self.pick(2, 3, 4, 4)]:
            self.store(values, fed=0.05)

    def split(self) -> None:
        shape = self.feed(self.sizes(1, 2, 3, 4))
        length = shape[self.attributes.setdefault("axis", self.axis(len(shape)))]
        self.outputs = ["y0", "y1", "y2"][: self.pick(1, 2, 2, 2, 3)]
        if self.seldom(0.5):
            ones = [1] * (len(self.outputs) - 1)
            self.listed("split", [*ones, length - len(ones)], 13)
        elif self.opset >= 18:
            self.attributes["num_outputs"] = len(self.outputs)

    def squeeze(self) -> None:
        self.feed([1, *self.sizes(0, 1, 2, 3, 4)])
        if not self.seldom(0.3):
            self.listed("axes", [0], 13)

    def unsqueeze(self) -> None:
        self.feed(self.sizes())
        self.listed("axes", self.pick([0], [0, 1]), 13)

    def tile(self) -> None:
        self.store([self.pick(1, 2, 2, 2, 3, 0) for _ in self.feed(self.sizes())])

    def where(self) -> None:
        shape = self.feed(self.sizes(), "bool")
        self.feed(shape)
        self.weight([], fed=0.3)
