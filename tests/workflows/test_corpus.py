"""Ten public models, with no flag but a short budget."""

import pytest

from tests.support.commands import json_report
from tools.corpus import CORPUS, corpus_model

pytestmark = pytest.mark.external

# Nodes, Convs, and the shape that the first input should get. A slow machine shortens Kokoro's.
EXPECTED = {
    "ocr_det": (672, 64, [1, 3, 640, 640]),
    "ocr_rec": (860, 38, [1, 3, 48, 320]),
    "ocr_cls": (566, 53, [1, 3, 48, 320]),
    "magika": (95, 1, [1, 2048]),
    "silero_vad": (163, 12, [1, 512]),
    "minilm": (637, 0, [1, 128]),
    "minilm_q8": (772, 0, [1, 128]),
    "kokoro": (2463, 94, None),
    "kokoro_q8": (3613, 94, None),
    "piper": (6423, 132, [1, 32]),
}


@pytest.mark.parametrize("name", CORPUS)
def test_the_model_is_profiled_on_realistic_inputs(tmp_path, name):
    nodes, convs, shape = EXPECTED[name]
    budget = ("--budget", "5") if nodes < 2000 else ()  # A large graph takes seconds to load.
    report = json_report(corpus_model(name), "--html", *budget, cwd=tmp_path)
    assert (report["model"]["node_count"], report["model"]["conv_count"]) == (nodes, convs)
    assert report["output_checks"]
    assert [finding for finding in report["findings"] if finding["severity"] == "error"] == []
    run = report["runs"][0]
    assert run["status"] == "ok"
    first = run["shapes"][report["model"]["inputs"][0]["name"]]
    assert first == shape if shape else first[1] >= 8
    assert report["measurements"]["profiles"][0]["operators"]
    assert set(report["placement"]) == {"cuda", "directml"}
    assert (tmp_path / f"{name}.ortdoctor.html").stat().st_size < 2_000_000
