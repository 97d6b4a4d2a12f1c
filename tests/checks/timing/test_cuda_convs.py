import numpy as np
import pytest

from tests.support.judging import convs
from tests.support.models import noise, parse


def test_conv_churn_needs_cuda_and_more_than_a_free_batch(finding):
    found = finding("conv-shape-churn", convs("N,4,8,W"))
    assert found.severity == "warning"
    assert "the width changes: 3 Convs depend on it, 1 of them depthwise" in found.message
    assert not finding("conv-shape-churn", convs("N,4,8,8"))
    assert not finding("conv-shape-churn", convs("N,4,8,W"), providers=("cpu",))


def test_conv_churn_leaves_out_convs_that_cuda_does_not_run(finding):
    body = "q, s, z = DynamicQuantizeLinear(x) y = ConvInteger(q, w)"
    model = parse(f"g (float[1,1,W] x) => (int32[1,1,?] y) {{{body}}}", w=np.ones((1, 1, 1), "u1"))
    assert not finding("conv-shape-churn", model)


def test_conv_churn_is_a_note_for_a_streaming_model(finding):
    model = convs("N,4,8,W", ", float[2,N,8] state", ", float[2,N,8] state_out")
    model.graph.node.add(op_type="Neg", input=["state"], output=["state_out"])
    assert finding("conv-shape-churn", model).severity == "note"


@pytest.mark.parametrize(("length", "freezes"), [("Size(h)", True), ("Cast<to=7>(total)", False)])
def test_conv_churn_offers_no_padding_where_the_model_predicts_its_length(finding, length, freezes):
    graph = f"""g (float[1,1,W] x) => (float[?,?,?] y) {{
        h = Conv(x, w) total = ReduceSum<keepdims=0>(h) n = {length} steps = Range(zero, n, one)
        frames = Gather<axis=2>(h, steps) a = Conv(frames, w) b = Conv(a, w) y = Conv(b, w) }}"""
    model = parse(graph, w=noise(1, 1, 1), zero=np.int64(0), one=np.int64(1))
    remedy = finding("conv-shape-churn", model).remedy
    assert bool(remedy.command) == freezes
    assert ("predicts the size that 3 Convs" in remedy.advice) != freezes


def test_conv_churn_ignores_channels_that_the_weights_fix(finding):
    assert not finding("conv-shape-churn", convs("N,C,8,8"))


def test_conv_churn_advice_follows_the_release(finding):
    old, new = (finding("conv-shape-churn", convs("N,4,8,W"), ort=v) for v in ("1.19.2", "1.20.1"))
    assert "run each once at start-up" in old.remedy.advice
    assert "a session for each" in new.remedy.advice
