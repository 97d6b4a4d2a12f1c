"""onnx's own tools, which can hang or eat all memory too. They run in ortdoctor's Python."""

from __future__ import annotations

import threading
import warnings
from contextlib import suppress
from typing import Any

import onnx

from .values import pack, unpack

Inferred = tuple[int, "list[int | str | None] | None"]
"""A tensor's element type, or 0, and its shape."""


def load() -> None:
    """Get the slow import done while the parent is busy."""
    import onnx_shape_inference  # noqa: F401


def infer_shapes(model: bytes, folder: str, seconds: float) -> tuple[list[list[Inferred]], bool]:
    """What symbolic inference finds for `value_groups`, and whether it ended in time.

    If it did not, it is still running, and the parent must end this process.
    """
    import onnx_ir as ir
    from onnx_shape_inference import infer_symbolic_shapes

    def infer() -> None:
        with suppress(Exception):  # What it found before failing stays.
            infer_symbolic_shapes(editable, warn_on_missing=False, adopt_declared_symbols=False)

    def found(value: ir.Value) -> Inferred:
        dtype = int(value.dtype or 0) if isinstance(value.type, ir.TensorType) else 0
        if value.shape is None:
            return dtype, None
        return dtype, [size if isinstance(size, int) else size.value for size in value.shape]

    editable = ir.serde.deserialize_model(onnx.ModelProto.FromString(model))
    ir.external_data.set_base_dir(editable.graph, folder)
    thread = threading.Thread(target=infer, daemon=True)
    thread.start()
    thread.join(seconds)
    finished = not thread.is_alive()
    return [list(map(found, group)) for group in value_groups(editable)], finished


def value_groups(model: Any) -> list[Any]:
    """Each graph's inputs and each node's outputs, in an order that survives serializing."""
    inputs = [graph.inputs for graph in model.graphs()]
    return inputs + [node.outputs for node in model.graph.all_nodes()]


def simplify(source: str, target: str) -> None:
    try:
        import onnxsim
    except ModuleNotFoundError as error:
        raise RuntimeError("onnxsim is not installed. It has no wheel for some systems.") from error

    onnxsim.simplify(source, output_path=target, certify=False)


def evaluate(path: str, cases: list[dict[str, Any]]) -> Any:
    from onnx.reference import ReferenceEvaluator

    warnings.simplefilter("ignore")
    evaluator = ReferenceEvaluator(onnx.load(path))
    results = (evaluator.run(None, unpack(feeds)) for feeds in cases)
    return [pack(dict(zip(evaluator.output_names, outputs))) for outputs in results]
