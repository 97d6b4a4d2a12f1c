"""Prints the first tensor of A that Polygraphy finds different in B. Run in Polygraphy's Python.

Each line of standard input is a JSON list of three paths: A, B and an .npz file of inputs.

As `polygraphy run --onnxrt --onnx-outputs mark all` does, with the default tolerance. Polygraphy
pairs tensors by name, or else by their place among the outputs.
"""

import json
import sys

import numpy as np
from polygraphy import constants
from polygraphy.backend.onnx import BytesFromOnnx, ModifyOutputs, OnnxFromPath
from polygraphy.backend.onnxrt import OnnxrtRunner, SessionFromOnnx
from polygraphy.comparator import IterationResult, SimpleCompareFunc
from polygraphy.logger import G_LOGGER


def all_tensors(path: str, arrays: list[np.ndarray]) -> IterationResult:
    model = BytesFromOnnx(ModifyOutputs(OnnxFromPath(path), outputs=constants.MARK_ALL))
    with OnnxrtRunner(SessionFromOnnx(model)) as runner:
        feeds = dict(zip(runner.get_input_metadata(), arrays, strict=True))
        return IterationResult(runner.infer(feeds), runner_name=path)


if __name__ == "__main__":
    G_LOGGER.module_severity = G_LOGGER.CRITICAL
    for line in sys.stdin:
        *models, file = json.loads(line)
        inputs = list(np.load(file).values())
        results = SimpleCompareFunc(fail_fast=True)(*(all_tensors(m, inputs) for m in models))
        print(next((name for name, passed in results.items() if not passed), ""), flush=True)
