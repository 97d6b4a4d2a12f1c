"""The predictor against ORT's own CUDA provider, on stub NVIDIA libraries."""

import onnx
import pytest

from ortdoctor.releases import known_limits
from tests.support.models import save
from tests.support.placement import CUDA_CASES
from tools.corpus import CORPUS, corpus_model
from tools.oracles.real import real_placements
from tools.placement_accuracy import compare, precision_and_recall
from tools.random_graphs import random_model

pytestmark = pytest.mark.external


def summary(placed):
    return sorted(op_type for op_type, _ in placed.cpu_nodes), placed.memcpy_count


def test_the_tiny_cases_are_true(tmp_path):
    cases = CUDA_CASES.values()
    paths = [save(case.model, tmp_path, f"{n}.onnx") for n, case in enumerate(cases)]
    real = dict(
        zip(CUDA_CASES, map(summary, real_placements("cuda", "1.32.0", paths)), strict=True)
    )
    assert real == {
        name: ([op_type for op_type, _ in case.reasons], case.memcpy_count)
        for name, case in CUDA_CASES.items()
    }


def test_the_corpus():
    comparisons = compare("cuda", "1.32.0", [corpus_model(name) for name in CORPUS])
    assert min(precision_and_recall(comparisons)) >= 0.995
    assert [
        one.model for one in comparisons if one.predicted.memcpy_count != one.real.memcpy_count
    ] == []


def test_kokoro_gets_the_39_copies_that_users_log_on_real_gpus():
    [kokoro] = compare("cuda", "1.22.0", [corpus_model("kokoro")])
    assert kokoro.predicted.memcpy_count == kokoro.real.memcpy_count == 39
    assert precision_and_recall([kokoro]) == (1, 1)


def test_float16_conversions(tmp_path):
    from onnxruntime.transformers.float16 import convert_float_to_float16

    paths = [
        save(
            convert_float_to_float16(onnx.load(corpus_model(name)), keep_io_types=True),
            tmp_path,
            name,
        )
        for name in ("minilm", "ocr_rec")
    ]
    for one in compare("cuda", "1.32.0", paths):
        assert sorted(one.predicted.cpu_nodes) == sorted(one.real.cpu_nodes) != []
        assert one.predicted.memcpy_count == one.real.memcpy_count


@pytest.mark.parametrize("dtype", ["float", "float16"])
@pytest.mark.parametrize("version", ["1.22.0", "1.32.0"])
def test_seeded_random_graphs(version, dtype, tmp_path):
    opsets = range(14, known_limits(version).opsets["ai.onnx"] + 1)
    paths = [save(random_model(n, opsets, (dtype,)), tmp_path, f"{n}.onnx") for n in range(60)]
    comparisons = compare("cuda", version, paths)
    assert sum(one.real.memcpy_count > 0 for one in comparisons) > 30
    assert [
        one.model.stem for one in comparisons if summary(one.predicted) != summary(one.real)
    ] == []
