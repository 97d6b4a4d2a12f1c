import json

import pytest

from tests.support import field
from tests.support.commands import json_report, ortdoctor
from tests.support.models import parse, save
from tests.support.rewriting import integers
from tools.corpus import corpus_model

QUICK = ("--budget", 1, "--threads", 1)


def test_a_written_fix_prints_before_and_after_and_exits_0(tmp_path):
    save(field.opset_too_new(), tmp_path)
    done = ortdoctor("fix", "model.onnx", "-o", "new.onnx", "--html", *QUICK, cwd=tmp_path)
    assert done.returncode == 0
    assert "before" in done.stdout
    assert "Convert from opset 30" in done.stdout
    assert "Wrote new.onnx" in done.stderr
    names = {path.name for path in tmp_path.iterdir()}
    assert names == {"model.onnx", "new.onnx", "model.ortdoctor.html"}


def test_a_refused_fix_names_its_blockers_and_exits_1(tmp_path):
    text = 'g (float[4] x) => (float[7] y) { [edge] y = Pad <mode = "wrap"> (x, pads) }'
    save(parse(text, opset=19, ir_version=9, pads=integers(1, 2)), tmp_path)
    flags = ("-o", "new.onnx", "--opset", 17, "--json")
    done = ortdoctor("fix", "model.onnx", *flags, cwd=tmp_path)
    assert done.returncode == 1
    assert '"edge"' in json.loads(done.stdout)["verdict"]
    assert not (tmp_path / "new.onnx").exists()


def test_the_input_is_never_the_output(tmp_path):
    save(field.opset_too_new(), tmp_path)
    done = ortdoctor("fix", "model.onnx", "-o", "./model.onnx", cwd=tmp_path)
    assert (done.returncode, done.stdout) == (2, "")
    assert "overwrite" in done.stderr


@pytest.mark.external
@pytest.mark.parametrize(
    ("name", "opset"), [("magika", 13), ("silero_vad", 13), ("piper", 13), ("kokoro", 17)]
)
def test_real_models_go_down_to_an_old_opset(tmp_path, name, opset):
    flags = ("-o", "new.onnx", "--opset", opset, "--no-rewrites", "--provider", "cpu")
    short = ("--dim", "sequence_length=6") if name == "kokoro" else ()
    fix = json_report("fix", corpus_model(name), *flags, *short, "--budget", 1, cwd=tmp_path)["fix"]
    assert (fix["status"], fix["proof"]["verdict"]) == ("written", "equal")
    assert fix["after"]["opset"] == opset
