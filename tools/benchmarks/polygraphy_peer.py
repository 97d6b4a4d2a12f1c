"""Prints the first tensor of A that Polygraphy finds different in B. Run in Polygraphy's Python.

    python polygraphy_peer.py A.onnx B.onnx INPUTS.npz

As `polygraphy run --onnxrt --onnx-outputs mark all` does, with the default tolerance. Polygraphy
pairs tensors by name, or else by their place among the outputs.
"""

import sys

import numpy as np
from polygraphy import constants
from polygraphy.backend.onnx import BytesFromOnnx, ModifyOutputs, OnnxFromPath
from polygraphy.backend.onnxrt import OnnxrtRunner, SessionFromOnnx
from polygraphy.comparator import CompareFunc, IterationResult
from polygraphy.logger import G_LOGGER


def all_tensors(path: str, arrays: list[np.ndarray]) -> IterationResult:
    model = BytesFromOnnx(ModifyOutputs(OnnxFromPath(path), outputs=constants.MARK_ALL))
    with OnnxrtRunner(SessionFromOnnx(model)) as runner:
        feeds = dict(zip(runner.get_input_metadata(), arrays, strict=True))
        return IterationResult(runner.infer(feeds), runner_name=path)


if __name__ == "__main__":
    G_LOGGER.module_severity = G_LOGGER.CRITICAL
    inputs = list(np.load(sys.argv[3]).values())
    results = CompareFunc.simple(fail_fast=True)(*(all_tensors(p, inputs) for p in sys.argv[1:3]))
    print(next((name for name, passed in results.items() if not passed), ""))
