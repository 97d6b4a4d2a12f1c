"""Qualcomm's libraries are never installed unasked, so these need ORTDOCTOR_QNN_PYTHON."""

import os

import pytest

from ortdoctor import diagnose
from tests.support.models import save
from tests.support.placement import tiny
from tools.corpus import corpus_model

PYTHON = os.environ.get("ORTDOCTOR_QNN_PYTHON")
pytestmark = pytest.mark.skipif(not PYTHON, reason="needs a Python with onnxruntime-qnn")


def asked(path, **options):
    return diagnose(
        path, static=True, providers="qnn", python=PYTHON, provider_options={"qnn": options}
    )


def test_it_gives_its_reasons_and_fixed_shapes_are_asked_too(tmp_path):
    found = asked(save(tiny("a = Relu(x) y = Tanh(a)"), tmp_path)).placement["qnn"]
    assert (found.basis, found.partition_count) == ("measured", 0)
    assert [node.detail for node in found.cpu_nodes] == [
        f'QNN declines {op_type}, and says "Cannot get shape".' for op_type in ("Relu", "Tanh")
    ]
    assert [(c.kind, c.partition_count, c.cpu_node_count) for c in found.cures] == [
        ("fixed-shape", 1, 0)
    ]
    assert "Snapdragon X Elite" in found.caveat


def test_a_failed_load_is_the_models_fault_only_if_the_provider_starts():
    [found] = [f for f in asked(corpus_model("magika")).findings if f.provider == "qnn"]
    assert (found.rule, found.severity) == ("taken-then-fails", "error")
    assert "--freeze" in found.remedy.command
    report = asked(corpus_model("magika"), backend_path="absent.so")
    assert not [finding for finding in report.findings if finding.provider == "qnn"]
    assert any("does not start" in gap.reason for gap in report.not_checked)
