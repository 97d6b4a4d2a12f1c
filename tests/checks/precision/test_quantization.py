import numpy as np
import pytest

from ortdoctor.schema.environment import Environment
from ortdoctor.schema.measurement import Measurements, OperatorCost, Profile, Run
from tests.support import field
from tests.support.models import parse

KERNEL, DEQUANTIZE = "slow-quantized-kernel", "weight-only-dequantize"
WEIGHTS = {"q": np.ones((384, 384), np.int8), "scale": np.float32(0.1), "zero": np.int8(0)}


def test_only_signed_weights_get_the_remark_and_the_fix(findings):
    [signed] = findings(KERNEL, field.conv_integer_signed_weights())
    [unsigned] = findings(KERNEL, field.conv_integer_signed_weights(fixed=True))
    assert "signed" in signed.details[0]
    assert signed.remedy.fix == "unsigned-quantization"
    assert (unsigned.details, unsigned.remedy) == ([], None)


@pytest.mark.parametrize(("ort", "severity"), [("1.30.0", "warning"), ("1.31.0", "note")])
def test_dense_conv_integer_is_slow_only_in_older_releases(findings, ort, severity):
    [dense] = findings(KERNEL, field.conv_integer_signed_weights(fixed=True), ort=ort)
    [depthwise] = findings(KERNEL, field.dynamic_quant_conv(), ort=ort)
    assert (dense.severity, depthwise.severity) == (severity, "warning")


@pytest.mark.parametrize(
    ("share", "run_ms", "expected"),
    [(0.6, 1, ["warning"]), (0.6, 0.01, ["note"]), (0.05, 1, ["note"]), (0.01, 1, [])],
)
def test_the_profile_decides_how_much_it_matters(findings, share, run_ms, expected):
    operators = [OperatorCost(share, share, 6, "ConvInteger", "cpu")]
    measurements = Measurements(profiles=[Profile("cpu", 3, 1, 1, 0, operators, [])])
    runs = [Run("cpu", "ok", median_ms=run_ms)]
    found = findings(KERNEL, field.dynamic_quant_conv(), measurements=measurements, runs=runs)
    assert [finding.severity for finding in found] == expected
    assert all(f"{share:.0%} of the run" in finding.message for finding in found)


def test_cpu_kernels_do_not_concern_a_gpu_deployment(findings):
    assert not findings(KERNEL, field.dynamic_quant_conv(), providers=("cuda",))


def test_signed_activations_are_right_on_arm(findings):
    arm = Environment("Linux aarch64", "Cortex", ["NEON"], 4, 4, 4, 8 << 30, 4 << 30)
    assert not findings(KERNEL, field.qoperator_signed_activations(), environment=arm)


@pytest.mark.parametrize(("ort", "fires"), [("1.24.4", True), ("1.26.0", False)])
def test_a_dequantize_that_the_release_fuses_is_left_alone(findings, ort, fires):
    graph = """g (float[1,384] x) => (float[1,384] y) {
        w = DequantizeLinear(q, scale, zero)
        y = MatMul(x, w) }"""
    assert bool(findings(DEQUANTIZE, parse(graph, **WEIGHTS), ort=ort)) == fires


def test_a_fully_quantized_layer_is_not_weight_only(findings):
    graph = """g (float[1,384] x) => (float[1,384] y) {
        xq = QuantizeLinear(x, scale, zero)
        xd = DequantizeLinear(xq, scale, zero)
        w = DequantizeLinear(q, scale, zero)
        y = Gemm<transB=1>(xd, w) }"""
    assert not findings(DEQUANTIZE, parse(graph, **WEIGHTS))
