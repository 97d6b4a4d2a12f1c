import pytest

from ortdoctor.fixes import preview, rewriting, timed_search
from ortdoctor.fixes.transform import Transform
from ortdoctor.measure.baseline import measure_baseline
from ortdoctor.measure.bench import Bench
from ortdoctor.progress import Budget, Progress
from ortdoctor.schema.options import Options
from ortdoctor.workflows.gather import examine
from tests.support import field
from tests.support.models import save

COMMAND = ["ortdoctor", "fix", "model.onnx", "-o", "new.onnx"]


@pytest.fixture
def previewed(tmp_path):
    def previewed(model, seconds):
        with examine(save(model, tmp_path), Options(providers=("cpu",)), Progress()) as found:
            parts = (found.worker, found.file, found.workload, found.evidence)
            assert measure_baseline(Bench(*parts, Budget(0.3), Progress()))
            preview.preview_fixes(Bench(*parts, Budget(seconds), Progress()), COMMAND)
        assert [path.name for path in tmp_path.iterdir()] == ["model.onnx"]
        return found.evidence

    return previewed


def only(monkeypatch, *rewrites):
    monkeypatch.setattr(rewriting, "REWRITES", rewrites)


def test_a_proven_fix_is_offered_with_its_command(previewed, monkeypatch):
    only(monkeypatch, rewriting.REWRITES[0])
    fix = previewed(field.initializers_as_inputs(), 60).fix
    assert (fix.status, fix.command, fix.proof.verdict) == ("available", COMMAND, "equal")


def test_a_model_with_nothing_to_rewrite_has_no_gain(previewed):
    assert previewed(field.opset_too_new(fixed=True), 60).fix.status == "no-gain"


def test_too_little_time_is_not_checked(previewed):
    evidence = previewed(field.initializers_as_inputs(), 0.1)
    assert evidence.fix is None
    assert "`ortdoctor fix`" in evidence.not_checked[-1].reason


def test_a_fault_in_the_search_does_not_lose_the_report(previewed, monkeypatch):
    monkeypatch.setattr(rewriting, "REWRITES", None)
    evidence = previewed(field.opset_too_new(fixed=True), 60)
    assert (evidence.fix, evidence.runs[0].status) == (None, "ok")
    assert evidence.not_checked[-1].subject == "Trying the fixes"


def test_a_search_that_overruns_is_stopped_and_not_checked(previewed, monkeypatch):
    def endless(model, target):
        while True:
            pass

    only(monkeypatch, Transform("endless", "Never finish", endless))
    monkeypatch.setattr(preview, "_IMPORT_S", -10)
    monkeypatch.setattr(timed_search, "_GRACE_S", 0)
    evidence = previewed(field.opset_too_new(fixed=True), 0.7)
    assert evidence.fix is None
    assert evidence.not_checked[-1].subject == "Trying the fixes"
