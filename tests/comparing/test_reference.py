"""The one comparison, under the tolerance of a proof and that of another device."""

import numpy as np
import pytest

from ortdoctor.comparing.metrics import FLOAT32, OTHER_DEVICE
from ortdoctor.comparing.reference import Reference
from tests.support.models import noise, parse
from tests.support.runtime import variant_of

MASKED_SCORES = np.float32([-10000, 0.1, 0.5, 0.9])
BOTH = pytest.mark.parametrize("tolerance", [FLOAT32, OTHER_DEVICE], ids=["proof", "device"])


def reference(body, x, outputs="float[n] y", **weights):
    model = parse(f"g (float[n] x) => ({outputs}) {{ {body} }}", **weights)
    return Reference(variant_of(model), [{"x": x}])


@BOTH
def test_a_masks_filler_hides_nothing(tolerance):
    wrong = {"y": np.float32([-10000, 90, -50, 0])}
    found = reference("y = Identity(x)", MASKED_SCORES).compare([wrong], tolerance)
    assert (found.verdict, found.difference) == ("different", pytest.approx(99.9, abs=0.1))


def test_ten_bits_are_enough_for_a_device_and_not_for_a_proof():
    x = noise(100)
    rounded = [{"y": x.astype(np.float16).astype(np.float32)}]
    verdicts = [
        reference("y = Identity(x)", x).compare(rounded, t).verdict for t in (FLOAT32, OTHER_DEVICE)
    ]
    assert verdicts == ["different", "equal"]


@BOTH
def test_a_model_that_amplifies_rounding_is_inconclusive(tolerance):
    chaotic = reference("a = Mul(x, huge) y = Sin(a)", noise(100), huge=np.float32(1e7))
    assert chaotic.compare([{"y": np.sin(noise(100, seed=1))}], tolerance).verdict == "inconclusive"


def test_only_a_device_may_break_a_tie_otherwise():
    labels = reference("y = ArgMax(x)", np.float32([1, 1]), "int64[1] y")
    other = [{"y": np.array([1])}]
    assert labels.compare(other, OTHER_DEVICE) is None
    assert labels.compare(other, FLOAT32).verdict == "different"


def test_inner_tensors_are_read_under_their_own_names():
    variant = reference("a = Neg(x) y = Relu(a)", None).variant
    [found] = variant.inner_tensors(["a"], [{"x": np.float32([2, -3])}])
    assert {name: value.tolist() for name, value in found.items()} == {"a": [-2, 3]}
