import pytest

from ortdoctor.checks.evidence import Evidence
from ortdoctor.checks.judge import judge
from ortdoctor.ort.messages import recognize
from ortdoctor.schema.log import LoggedSession
from ortdoctor.schema.measurement import Failure, Run
from tests.support.judging import fired, severity


def test_refused_inputs_are_a_note_if_we_made_them_up(evidence):
    evidence.runs[:] = [Run("cpu", "failed", failure=Failure("the first run", "error", "No."))]
    assert severity("run-failed", evidence) == "note"
    evidence.measurements.scenarios[0].source = "flags"
    assert severity("run-failed", evidence) == "warning"


def test_a_failed_run_is_the_models_fault_when_its_inputs_leave_no_choice(evidence):
    evidence.runs[:] = [Run("cpu", "failed", failure=Failure("the first run", "error", "No."))]
    evidence.model.facts.free_dimensions = []
    assert severity("run-failed", evidence) == "warning"


@pytest.mark.parametrize(
    ("provider", "text", "rule"),
    [
        ("cuda", "CUDA failure 2: out of memory ; GPU=0", "out-of-memory"),
        ("cpu", "std::bad_alloc", "out-of-memory"),
        (
            "directml",
            "Exception(3) tid(1c) 887A0006 The GPU will not respond",
            "directml-device-lost",
        ),
        (
            "cuda",
            "no kernel image is available for execution on the device",
            "cuda-library-mismatch",
        ),
    ],
)
def test_a_message_gets_the_same_advice_live_as_in_a_log(evidence, provider, text, rule):
    text = f"[ONNXRuntimeError] : 1 : FAIL : {text}"
    logged = Evidence(logs=[LoggedSession("app.log", "log", messages=[recognize(text)])])
    evidence.runs.append(Run(provider, "failed", failure=Failure("the first run", "error", text)))
    first, *others = judge(evidence)
    assert (first.rule, first.provider, first.severity) == (rule, provider, "warning")
    assert first.remedy == fired(rule, logged).remedy
    assert f"`{rule}`" in next(f for f in others if f.rule == "run-failed").remedy.advice


def test_a_live_failure_that_is_not_in_the_table_is_put_down_to_the_provider(evidence):
    evidence.runs.append(Run("cuda", "failed", failure=Failure("the first run", "error", "No.")))
    assert "the provider is at fault" in fired("run-failed", evidence).remedy.advice


def test_a_reshape_that_refuses_our_inputs_is_not_guessed_at(evidence):
    text = "The input tensor cannot be reshaped to the requested shape."
    evidence.runs[:] = [Run("cpu", "failed", failure=Failure("the first run", "error", text))]
    assert not fired("baked-in-dimension", evidence)
    assert severity("run-failed", evidence) == "note"
