"""The predictor against ORT's own WebGPU provider, on a software Vulkan driver."""

import os
import subprocess

import numpy as np
import pytest

from tests.support.models import noise, parse, save
from tests.support.placement import FAILS_ON_WEBGPU, IMAGE, RUNS_ON_WEBGPU, TAKES_SIZES_APART, tiny
from tools.corpus import corpus_model
from tools.oracles.webgpu import software_webgpu
from tools.placement_accuracy import compare
from tools.random_graphs import random_model

pytestmark = pytest.mark.external

_RUN_EACH = """
import sys, numpy, onnxruntime as ort, onnxruntime_ep_webgpu as plugin
ort.register_execution_provider_library("webgpu", plugin.get_library_path())
devices = [device for device in ort.get_ep_devices() if device.ep_name == plugin.get_ep_name()]
for path in sys.argv[1:]:
    options = ort.SessionOptions()
    options.add_provider_for_devices(devices[:1], {})
    [x] = ort.InferenceSession(path, providers=["CPUExecutionProvider"]).get_inputs()
    shape = [size if isinstance(size, int) else 1 for size in x.shape]
    feeds = {"x": numpy.ones(shape, "float16" if "16" in x.type else "float32")}
    try:
        ort.InferenceSession(path, options, enable_fallback=False).run(None, feeds)
        print("runs")
    except Exception:
        print("fails")
"""


def wrong(comparisons):
    return [one.model.stem for one in comparisons if any(one.differences) or len({*one.counts}) > 1]


@pytest.mark.parametrize("dtype", ["float", "float16"])
def test_seeded_random_graphs(dtype, tmp_path):
    models = (random_model(n, range(14, 24), (dtype,)) for n in range(40))
    paths = [save(model, tmp_path, f"{n}.onnx") for n, model in enumerate(models)]
    comparisons = compare("webgpu", "1.32.0", paths)
    assert sum(one.real.memcpy_count > 0 for one in comparisons) > 20
    assert wrong(comparisons) == []


def test_convolutions_attention_and_real_models(tmp_path):
    sizes = tiny(TAKES_SIZES_APART, x=IMAGE)
    masked = parse(
        "g(float[1,2,4] x, int32[1,2] mask) => (float[1,2,4] y) "
        "{ y = com.microsoft.Attention<num_heads=2>(x, w, b, mask) }",
        imports={"com.microsoft": 1},
        w=noise(4, 12),
        b=np.zeros(12, np.float32),
    )
    paths = [save(sizes, tmp_path, "sizes.onnx"), save(masked, tmp_path, "masked.onnx")]
    comparisons = compare(
        "webgpu", "1.32.0", paths + list(map(corpus_model, ("ocr_rec", "magika")))
    )
    assert all(one.real.cpu_nodes for one in comparisons)
    assert wrong(comparisons) == []


def test_the_nodes_that_are_said_to_fail_do(tmp_path):
    python, variables = software_webgpu()
    models = [*FAILS_ON_WEBGPU.values(), *RUNS_ON_WEBGPU]
    paths = [save(model, tmp_path, f"{n}.onnx") for n, model in enumerate(models)]
    done = subprocess.run(
        [python, "-c", _RUN_EACH, *paths],
        env=os.environ | variables,
        capture_output=True,
        text=True,
    )
    assert done.stdout.split() == ["fails"] * len(FAILS_ON_WEBGPU) + ["runs"] * len(RUNS_ON_WEBGPU)
