import numpy as np
import pytest

from tests.support.models import noise, parse


def severities(findings, model):
    return [finding.severity for finding in findings("slow-operator", model)]


@pytest.mark.parametrize(("length", "expected"), [(400, ["warning"]), (512, []), (20, [])])
def test_stft_is_slow_on_long_frames_that_are_no_power_of_two(findings, length, expected):
    graph = "g (float[1,16000,1] x) => (float[1,?,?,2] y) { y = STFT(x, hop, window) }"
    model = parse(graph, hop=np.int64(160), window=noise(length))
    assert severities(findings, model) == expected


@pytest.mark.parametrize(("reader", "has_command"), [("Abs", True), ("Atan", False)])
def test_no_command_is_offered_for_an_stft_that_fix_leaves_alone(findings, reader, has_command):
    body = f"s = STFT(x, hop, window) y = {reader}(s)"
    graph = f"g (float[1,16000,1] x) => (float[1,?,?,2] y) {{ {body} }}"
    [finding] = findings("slow-operator", parse(graph, hop=np.int64(160), window=noise(400)))
    assert bool(finding.remedy.command) == has_command


@pytest.mark.parametrize(("equation", "expected"), [("bi,oi->bo", ["warning"]), ("bi,bi->bi", [])])
def test_einsum_counts_only_as_a_matrix_product(findings, equation, expected):
    graph = f'g (float[99,99] x) => (float[99,99] y) {{ y = Einsum<equation="{equation}">(x, w) }}'
    assert severities(findings, parse(graph, w=noise(99, 99))) == expected


@pytest.mark.parametrize(("rows", "expected"), [(500, ["warning"]), ("N", ["note"]), (1, [])])
def test_zipmap_matters_on_batches(findings, rows, expected):
    graph = f"""g (float[{rows},2] x) => (seq(map(int64, float)) y) {{
        y = ai.onnx.ml.ZipMap<classlabels_int64s=[0, 1]>(x) }}"""
    assert severities(findings, parse(graph, imports={"ai.onnx.ml": 1})) == expected
