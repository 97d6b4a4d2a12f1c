import onnx
import pytest

from ortdoctor.experiments.optimizers import narrow_optimizers
from ortdoctor.ort.process import WorkerError
from ortdoctor.progress import Budget
from ortdoctor.report.render.code import session_code
from ortdoctor.schema.measurement import Failure, SessionConfig
from tests.support.models import noise, parse
from tests.support.reports import facts, report
from tests.support.runtime import variant_of

MODEL = parse(
    "g (float[2,4] x) => (float[2,4] y) { i = Identity(x) g = Gemm(i, w) r = Relu(g) y = Neg(r) }",
    w=noise(4, 4),
)


def operators_of(variant):
    path = variant.worker.scratch_path(".onnx")
    variant.open(save_to=path).close()
    return {node.op_type for node in onnx.load(path).graph.node}


@pytest.mark.parametrize(
    ("kept", "level", "optimizers"),
    [
        ({"Relu"}, "basic", ["GemmActivationFusion"]),
        ({"Identity"}, "disabled", ["EliminateIdentity"]),
        ({"Identity", "Relu"}, "disabled", ["EliminateIdentity", "GemmActivationFusion"]),
    ],
)
def test_it_names_the_level_and_the_fewest_optimizers(kept, level, optimizers):
    found = narrow_optimizers(variant_of(MODEL), lambda v: kept <= operators_of(v), Budget(60))
    assert (found.level, found.optimizers) == (level, optimizers)
    assert found.config == SessionConfig(threads=1, disabled_optimizers=optimizers)


def test_a_fault_that_stays_without_optimizations_is_not_theirs():
    def fails(_):
        raise WorkerError(Failure("a run", "error", "It failed."))

    assert narrow_optimizers(variant_of(MODEL), fails, Budget(60)) is None


def test_without_time_the_cure_is_the_one_that_was_seen_to_work():
    found = narrow_optimizers(variant_of(MODEL), lambda v: "Relu" in operators_of(v), Budget(0))
    assert (found.optimizers, found.config.optimization) == ([], "disabled")


def test_the_generated_code_disables_them(tmp_path, monkeypatch):
    described = facts()
    config = SessionConfig(disabled_optimizers=["EliminateIdentity", "GemmActivationFusion"])
    code = session_code(report(model=described), config)
    assert '"EliminateIdentity;GemmActivationFusion"' in code.csharp
    monkeypatch.chdir(tmp_path)
    onnx.save(MODEL, described.name)
    saving = "ort.SessionOptions(); options.optimized_model_filepath = 'saved.onnx'"
    exec("import onnxruntime as ort\n" + code.set_up.replace("ort.SessionOptions()", saving), {})
    assert len(onnx.load("saved.onnx").graph.node) == len(MODEL.graph.node)
