"""Rewrites that are made for a provider's sake."""

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ortdoctor import diagnose, fix
from tests.support import field
from tests.support.models import parse, save
from tests.support.placement import reflecting
from tests.support.rewriting import assert_left_alone, assert_rewritten, declare, operators, result

PROGRAM = {"coreml": {"ModelFormat": "MLProgram"}}


def padding(mode, shape, pads, **axes):
    inputs = 'x, pads, "", axes' if axes else "x, pads"
    body = f'y = Pad<mode="{mode}">({inputs})'
    graph = f"g({declare('x', *shape)}) => ({result(len(shape))}) {{ {body} }}"
    return parse(graph, opset=19, ir_version=9, pads=np.array(pads), **axes)


@given(st.sampled_from(["reflect", "edge"]), st.lists(st.integers(0, 2), min_size=6, max_size=6))
@settings(max_examples=25, derandomize=True, deadline=None)
def test_a_pad_is_its_slices(mode, pads):
    if any(pads):
        rewritten = assert_rewritten("pad-as-slices", padding(mode, (3, "n", 5), pads), tolerance=0)
        assert set(operators(rewritten)) == {"Slice", "Concat"}


def test_pads_on_named_axes_and_those_that_are_left_alone():
    assert_rewritten("pad-as-slices", padding("reflect", (3, 5), [4, 1], axes=[-1]), tolerance=0)
    for mode, pads in (("constant", [0, 1, 0, 1]), ("wrap", [0, 1, 0, 1]), ("edge", [0, -1, 0, 1])):
        assert_left_alone("pad-as-slices", padding(mode, (3, 5), pads))


@pytest.mark.parametrize(
    "node", ["HardSwish(x)", "Mish(x)", "Neg(x)", "Sum(x, x, x)", "Flatten<axis=0>(x)"]
)
def test_plainer_operators(node):
    model = parse(f"g(float[3,5] x) => ({result(2)}) {{ y = {node} }}", opset=18)
    assert operators(model)[0] not in operators(assert_rewritten("plain-operators", model))


def test_fix_joins_the_partitions_that_check_said_it_would(tmp_path):
    path, output = save(reflecting(13), tmp_path), tmp_path / "new.onnx"
    where = {"providers": "coreml", "provider_options": PROGRAM}
    model = onnx.load(path)
    for node in model.graph.node:
        for attribute in node.attribute:
            attribute.s = b"edge"  # No release takes this mode.
    onnx.save(model, path)
    before = diagnose(path, static=True, **where)
    assert before.plan[:2] == ["ortdoctor", "fix"]
    assert "from 14 partitions to 1" in before.findings[0].remedy.advice
    report = fix(path, output, budget=3, **where)
    step = report.fix.steps[0]
    assert (step.fix, step.status, step.proof.verdict) == ("pad-as-slices", "kept", "equal")
    assert "from 14 partitions to 1 on CoreML" in report.verdict
    assert diagnose(output, static=True, **where).placement["coreml"].partition_count == 1


def test_a_rewrite_that_moves_nothing_is_dropped_and_none_is_made_unasked(tmp_path):
    path = save(reflecting(2, x="float[N,4,8,8]"), tmp_path)  # Slice needs fixed sizes.
    steps = fix(path, tmp_path / "a.onnx", providers="coreml", budget=1).fix.steps
    assert [s.status for s in steps if s.fix == "pad-as-slices"] == ["dropped"]
    assert all(s.fix != "pad-as-slices" for s in fix(path, tmp_path / "b.onnx", budget=1).fix.steps)


def test_an_stft_becomes_a_conv_for_cuda_without_a_race(tmp_path):
    path = save(field.stft_odd_length(), tmp_path)
    report = fix(path, tmp_path / "new.onnx", providers="cuda", budget=2)
    step = report.fix.steps[0]
    assert (step.fix, step.status, step.speedup) == ("stft-to-conv", "kept", None)
    assert "CUDA from 1 CPU node to 0" in step.reason
