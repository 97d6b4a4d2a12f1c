import numpy as np
import onnxruntime
import pytest

from ortdoctor.ort.process import WorkerError
from tests.support.models import noise, parse
from tests.support.rewriting import integers
from tests.support.runtime import variant_of
from tests.support.traps import TRAPS


@pytest.mark.parametrize("trap", TRAPS)
def test_the_proof_alone_refuses_a_careless_fix(prove, trap):
    case = trap()
    assert prove(case.model, case.model).verdict == "equal"
    assert prove(case.model, case.careless).verdict == "different"


def sliced(end):
    text = "g (float[batch,length] x) => (float[batch,?] y) { y = Slice (x, zero, end, one) }"
    return parse(text, zero=integers(0), one=integers(1), end=integers(end))


def test_sizes_on_both_sides_of_a_constant_are_tried_and_reported(prove):
    proof = prove(sliced(3000), sliced(3000))
    assert proof.size_ranges == {"batch": (0, 3001), "length": (0, 3001)}
    assert proof.ort_versions == [onnxruntime.__version__]
    wrong = prove(sliced(3000), sliced(10**9))
    assert wrong.method.startswith('"y" changes its shape, type or NaNs on "x" 3x3001')


def test_a_case_that_crashes_the_original_is_left_out(prove):
    text = """g (float[batch,length] x) => (float[?,?] y) {
        count = Size (x) one_less = Sub (count, one)
        share = Div (lowest, one_less) b = Cast <to = 1> (share) y = Mul (x, b) }"""
    model = parse(text, lowest=np.int64(-(2**63)), one=np.int64(1))
    with pytest.raises(WorkerError, match="process ended"):
        variant_of(model).outputs([{"x": noise(0, 5)}])
    proof = prove(model, model)
    assert (proof.verdict, proof.size_ranges["length"][0]) == ("equal", 1)


def test_rounding_in_an_output_that_is_all_but_zero_on_one_case_is_no_fault(prove):
    def faint(body):
        return parse(f"g (float[n,8] x) => (float[n,8] y) {{ {body} }}", one=np.float32(1))

    proof = prove(faint("y = Relu (x)"), faint("r = Relu (x) s = Add (r, one) y = Sub (s, one)"))
    assert (proof.verdict, proof.case_count > 15) == ("equal", True)
