"""onnx's own tools, which can hang or eat all memory too. They run in ortdoctor's Python."""

from __future__ import annotations

import warnings
from typing import Any

import onnx

from .values import pack, unpack

_GUESSING = [
    "fuse_concat_into_reshape",  # Writes -1, which fails on an empty tensor.
    "fuse_consecutive_squeeze_unsqueeze",  # Takes an empty list of axes for none.
    "fuse_consecutive_log_softmax",  # Gives a number where the original gives minus infinity.
]


def simplify(source: str, target: str, is_random: bool) -> None:
    try:
        import onnxsim
    except ModuleNotFoundError as error:
        raise RuntimeError("onnxsim is not installed. It has no wheel for some systems.") from error

    skipped = _GUESSING + (["eliminate_common_subexpression"] if is_random else [])
    onnxsim.simplify(source, output_path=target, certify=False, skipped_optimizers=skipped)


def evaluate(path: str, cases: list[dict[str, Any]]) -> Any:
    from onnx.reference import ReferenceEvaluator

    warnings.simplefilter("ignore")
    evaluator = ReferenceEvaluator(onnx.load(path))
    results = (evaluator.run(None, unpack(feeds)) for feeds in cases)
    return [pack(dict(zip(evaluator.output_names, outputs))) for outputs in results]
