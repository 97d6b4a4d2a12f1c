import pytest

from tests.support import field
from tests.support.judging import fired
from tests.support.models import parse
from tests.support.placement import HALVES, reviewed, tiny


@pytest.fixture(params=["measured", "predicted"])
def judged(request, tmp_path, shared_worker):
    """The finding, with a runtime and from the table alone."""
    worker = shared_worker if request.param == "measured" else None

    def finding_for(model, **options):
        finding = fired("missing-kernel", reviewed(model, tmp_path, worker, **options))
        assert finding is None or finding.basis == request.param
        return finding

    return finding_for


def test_it_names_the_type_that_ort_leaves_out(judged):
    finding = judged(field.float64_conv())
    assert finding.severity == "error"
    assert "no Conv kernel for float64" in finding.message
    assert "--float32" in finding.remedy.command
    assert not judged(field.float64_conv(fixed=True))


def test_it_is_a_note_when_only_a_gpu_that_has_the_kernel_is_named(judged):
    assert judged(field.float64_conv(), providers=("cuda",)).severity == "note"
    assert judged(field.float64_conv(), providers=("directml",)).severity == "error"


def test_a_custom_operator_needs_its_library(judged):
    model = parse("g(float[4] x) => (float[4] y) { y = acme.Warp(x) }", imports={"acme": 1})
    assert "register_custom_ops_library" in judged(model).remedy.advice


@pytest.mark.parametrize(
    "model",
    [
        tiny("y = Atan(x)", x=HALVES, y="float16"),
        tiny("y = Mish(x)", opset=18),
        field.opset_too_new(),
        field.ir_version_too_new(),
    ],
    ids=["float16", "function", "opset too new", "IR too new"],
)
def test_it_is_quiet_when_ort_copes_or_fails_for_another_cause(model, judged):
    assert not judged(model)
