import numpy as np
import pytest

from tests.support.models import noise, parse


def test_a_float64_product_is_a_warning_with_the_command(findings):
    graph = "g (double[1,128] x) => (double[1,128] y) { y = MatMul(x, w) }"
    [finding] = findings("float64-compute", parse(graph, w=noise(128, 128, dtype=np.float64)))
    assert finding.severity == "warning"
    assert "--float32" in finding.remedy.command


def test_float64_arithmetic_on_sizes_costs_nothing(findings):
    graph = """g (float[N,3,H,W] x) => (double[4] y) {
        s = Shape(x) d = Cast<to=11>(s) y = Mul(d, half) }"""
    assert not findings("float64-compute", parse(graph, half=np.float64(0.5)))


@pytest.mark.parametrize(("rows", "expected"), [(40, ["warning"]), (4, ["note"]), (0, [])])
def test_denormals_are_judged_by_their_share(findings, rows, expected):
    weight = noise(100, 100)
    weight[:rows] = 1e-40
    model = parse("g (float[1,100] x) => (float[1,100] y) { y = MatMul(x, w) }", w=weight)
    assert [finding.severity for finding in findings("denormal-weights", model)] == expected
