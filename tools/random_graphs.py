"""Seeded random models that mix every rule of placement."""

import random
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import onnx

from ortdoctor.model.names import name_nodes

_UNARY = (
    *("Tanh", "Sigmoid", "Neg", "Abs", "Exp", "Sqrt", "Relu", "Erf", "Identity", "Floor"),
    *("Atan", "Sinh", "Acos", "Hardmax", "Softmax", "HardSwish", "Softplus", "Sin", "Round"),
)
_BINARY = ("Add", "Sub", "Mul", "Max", "Pow")
_CODES = {"float": 1, "float16": 10}
_Move = Callable[[str, str, int], str | None]


class _Body:
    """Data is [N,4], and sizes are int64[1]."""

    def __init__(
        self, rng: random.Random, prefix: str, data: Mapping[str, list[str]], sizes: list[str]
    ) -> None:
        self.rng, self.prefix, self.lines = rng, prefix, list[str]()
        self.data, self.sizes = {dtype: list(names) for dtype, names in data.items()}, list(sizes)

    def add(self, expression: str) -> str:
        name = f"{self.prefix}{len(self.lines)}"
        self.lines.append(f"{name} = {expression}")
        return name

    def recent(self, names: list[str]) -> str:
        return self.rng.choice(names[-3:] if self.rng.random() < 0.7 else names)

    def grow(self, steps: int, depth: int) -> "_Body":
        for _ in range(steps):
            dtype = self.rng.choice(list(self.data))
            moves: list[_Move] = [self.unary, self.unary, self.binary, self.cast, self.size]
            moves += [self.size_sum, self.scaled, self.reshaped, self.host_read]
            move = self.rng.choice([*moves, self.branch, self.loop] if depth else moves)
            if made := move(self.recent(self.data[dtype]), dtype, depth):
                self.data[dtype].append(self.add(made))
        return self

    def unary(self, x: str, *_: object) -> str:
        return f"{self.rng.choice(_UNARY)}({x})"

    def binary(self, x: str, dtype: str, _: int) -> str:
        other = self.rng.choice([*self.data[dtype], f"w_{dtype}"])
        return f"{self.rng.choice(_BINARY)}({x}, {other})"

    def cast(self, _: str, dtype: str, __: int) -> str:
        source = self.recent(self.data[self.rng.choice(list(self.data))])
        return f"Cast<to={_CODES[dtype]}>({source})"

    def size(self, x: str, *_: object) -> None:
        self.sizes.append(self.add(f"Gather({self.add(f'Shape({x})')}, zero)"))

    def size_sum(self, *_: object) -> None:
        operator = self.rng.choice(("Add", "Mul", "Mod", "Max"))
        self.sizes.append(self.add(f"{operator}({self.recent(self.sizes)}, one)"))

    def scaled(self, x: str, dtype: str, _: int) -> str:
        return f"Div({x}, {self.add(f'Cast<to={_CODES[dtype]}>({self.recent(self.sizes)})')})"

    def reshaped(self, x: str, *_: object) -> str:
        return f"Expand({x}, {self.add(f'Concat<axis=0>({self.recent(self.sizes)}, four)')})"

    def host_read(self, x: str, *_: object) -> None:
        flat = self.add(f"Reshape({x}, all)")
        self.sizes.append(self.add(f"Cast<to=7>({self.add(f'Gather({flat}, zero)')})"))

    def branch(self, x: str, dtype: str, depth: int) -> str:
        condition = self.add(f"Greater({self.recent(self.sizes)}, one)")
        yes, no = (self.subgraph(x, dtype, depth, side) for side in "te")
        bodies = [f"b() => ({dtype}[?,?] {out}) {{ {text} }}" for out, text in (yes, no)]
        return f"If({condition}) <then_branch={bodies[0]}, else_branch={bodies[1]}>"

    def loop(self, x: str, dtype: str, depth: int) -> str:
        tag = f"{self.prefix}{len(self.lines)}"
        out, text = self.subgraph(f"{tag}v", dtype, depth, "l")
        head = (
            f"(int64 {tag}i, bool {tag}c, {dtype}[?,?] {tag}v) => (bool {tag}d, {dtype}[?,?] {out})"
        )
        return f'Loop(turns, "", {x}) <body=b{head} {{ {tag}d = Identity({tag}c) {text} }}>'

    def subgraph(self, x: str, dtype: str, depth: int, tag: str) -> tuple[str, str]:
        body = _Body(self.rng, f"{self.prefix}{len(self.lines)}{tag}", self.data, self.sizes)
        body.data[dtype].append(x)
        return body.grow(4, depth - 1).finish(dtype), " ".join(body.lines)

    def finish(self, dtype: str) -> str:
        """One output that every node leads to."""
        used = " ".join(line.split(" = ", 1)[1] for line in self.lines)
        words = set(used.replace("(", " ").replace(")", " ").replace(",", " ").split())
        result = self.data[dtype][-1]
        for name in [*self.sizes, *(name for names in self.data.values() for name in names)]:
            if name.startswith(self.prefix) and name not in words:
                result = self.add(f"Sub({result}, {self.add(f'Cast<to={_CODES[dtype]}>({name})')})")
        return self.add(f"Neg({result})")


def random_model(
    seed: int, opsets: Sequence[int], dtypes: Sequence[str] = ("float",)
) -> onnx.ModelProto:
    rng = random.Random(seed)
    body = _Body(rng, "n", {dtype: [f"x_{dtype}"] for dtype in dtypes}, [])
    body.size(f"x_{dtypes[0]}")
    result = body.grow(rng.randint(4, 16), depth=2).finish(dtypes[0])
    inputs = ", ".join(f"{dtype}[N,4] x_{dtype}" for dtype in dtypes)
    model = onnx.parser.parse_model(
        f'<ir_version: 8, opset_import: ["": {rng.choice(opsets)}]> '
        f"g({inputs}) => ({dtypes[0]}[?,?] {result}) {{ {' '.join(body.lines)} }}"
    )
    numbers = {"turns": 2, "zero": [0], "one": [1], "four": [4], "all": [-1]}
    weights = {"w_float": np.arange(4, dtype="float32"), "w_float16": np.arange(4, dtype="float16")}
    for name, array in (weights | {name: np.array(n) for name, n in numbers.items()}).items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    name_nodes(model.graph)
    return model
