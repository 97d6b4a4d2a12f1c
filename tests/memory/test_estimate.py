import numpy as np
import pytest
from onnx import TensorProto

from ortdoctor import diagnose
from ortdoctor.memory.estimate import estimate_memory
from ortdoctor.options import WorkloadOptions
from ortdoctor.report.redaction import redacted
from ortdoctor.report.render.html import render_page
from ortdoctor.report.render.memory import memory_summary
from ortdoctor.workload.workload import Workload
from tests.support.judging import described
from tests.support.models import noise, parse, save

ATTENTION = """g (float[batch,tokens,64] x) => (float[batch,tokens,64] y) {
    q = MatMul(x, w)  k = Transpose<perm = [0, 2, 1]>(x)  scores = MatMul(q, k)
    squares = Mul(scores, scores)  secret = Softmax(squares)  y = MatMul(secret, x) }"""


@pytest.fixture
def estimate(tmp_path):
    def estimate(proto, **dims):
        return estimate_memory(Workload(described(proto, tmp_path), WorkloadOptions(dims=dims)))

    return estimate


def test_the_peak_is_where_two_score_matrices_are_alive_and_grows_as_they_do(estimate):
    found = estimate(parse(ATTENTION, w=noise(64, 64)), tokens=1000)
    [need] = found.scenarios
    assert (need.peak_op_type, need.weight_bytes) == ("Mul", 4 * 64 * 64)
    assert need.activation_bytes == 4 * (2 * 1000**2 + 2 * 1000 * 64)
    growth = {one.dimension: one.needs[1].activation_bytes for one in found.growth}
    assert growth == {"batch": 4 * need.activation_bytes, "tokens": 4 * (8e6 + 4000 * 64)}


def test_a_size_that_the_graph_computes_is_followed_into_the_branch_that_is_taken(estimate):
    text = """g (float[n] x) => (float y) {
        size = Shape(x)  long = Greater(size, ten)  square = Concat<axis = 0>(size, size)
        y = If(long) <
            then_branch = a () => (float s) { wide = Expand(x, square) s = ReduceSum(wide) },
            else_branch = b () => (float t) { t = ReduceSum(x) }> }"""
    model = parse(text, ten=np.array([10]))
    assert estimate(model, n=500).scenarios[0].activation_bytes == pytest.approx(1e6, rel=0.01)
    assert estimate(model, n=9).scenarios[0].activation_bytes < 9 * 9 * 4


def test_a_recurrent_layer_holds_its_gates_for_all_steps(estimate):
    text = "g (float[t,1,8] x) => (float[t,1,1,16] y) { y = LSTM<hidden_size = 16>(x, w, r) }"
    [need] = estimate(parse(text, w=noise(1, 64, 8), r=noise(1, 64, 16)), t=1000).scenarios
    assert need.activation_bytes == 4 * 1000 * (8 + 16 + 64)


def test_a_size_that_the_data_decides_is_said_to_be_unknown(estimate):
    text = "g (float[n] x) => (int64[1,m] y) { y = NonZero(x) }"
    assert estimate(parse(text)).unsized_count == 1


@pytest.mark.parametrize(
    ("body", "weight", "held"),
    [
        ("w = Cast<to = 1>(stored)", np.float16, 4),
        ("w = DequantizeLinear(stored, scale)", np.int8, 1),
    ],
)
def test_ort_folds_a_cast_of_a_weight_and_not_a_dequantization(estimate, body, weight, held):
    text = f"g (float[1,100] x) => (float[1,100] y) {{ {body}  y = MatMul(x, w) }}"
    model = parse(text, stored=np.ones((100, 100), weight), scale=np.float32(1))
    [need] = estimate(model).scenarios
    assert need.weight_bytes == pytest.approx(held * 10_000, abs=4)
    assert (need.activation_bytes > 40_000) == (held == 1)


def test_the_cache_is_counted_apart(estimate):
    text = """g (int64[batch,new] input_ids, float[batch,2,past,8] "past_key_values.0.key")
        => (float[batch,new,16] logits, float[batch,2,total,8] "present.0.key") {
        logits = Gather(table, input_ids)  heads = Reshape(logits, split)
        key = Transpose<perm = [0, 2, 1, 3]>(heads)
        "present.0.key" = Concat<axis = 2>("past_key_values.0.key", key) }"""
    model = parse(text, table=noise(16, 16), split=np.array([0, 0, 2, 8]))
    assert estimate(model, past=99).scenarios[0].cache_bytes == 4 * 16 * (99 + 100)


def test_the_estimate_is_near_the_measured_peak_and_stands_beside_it(tmp_path):
    path = save(parse(ATTENTION, w=noise(64, 64)), tmp_path)
    report = diagnose(path, dims={"tokens": 3000}, providers="cpu", budget=0.5)
    measured = report.runs[0].peak_memory_bytes
    assert measured > 150e6
    assert report.memory.peak_bytes == pytest.approx(measured, rel=0.25)
    assert "MB measured" in memory_summary(report)
    assert "Peak on the CPU, measured" in render_page(report)
    assert "tokens" not in str(redacted(report).memory)


def test_a_model_too_large_to_run_is_sized_without_its_weights(tmp_path):
    model = parse("g (float[n,1000000] x) => (float[n,1000000] y) {y = MatMul(x, w)}")
    weight = model.graph.initializer.add(name="w", dims=[10**6] * 2, data_type=TensorProto.FLOAT)
    weight.data_location = TensorProto.EXTERNAL
    weight.external_data.add(key="location", value="absent.data")
    report = diagnose(save(model, tmp_path), static=True)
    assert report.memory.scenarios[0].weight_bytes == 4e12
    assert "On a GPU, at least 4.0 TB" in memory_summary(report)
    assert any(finding.rule == "low-memory" for finding in report.findings)
