import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from ortdoctor import load_report
from ortdoctor.cli.main import main
from ortdoctor.report.redaction import redacted
from ortdoctor.report.render.as_json import render_json
from ortdoctor.schema.baseline import BaselineComparison
from tests.support.reports import HOSTILE, facts, finding, full_report, report

MARK = "zebrafish"
FORMATS = ("text", "json", "markdown", "sarif")


def marked_model(fault):
    """A model with the marker in every name, doc string and metadata entry."""

    def value(name, *shape):
        return helper.make_tensor_value_info(MARK + name, TensorProto.FLOAT, shape, MARK)

    def node(op_type, inputs, output, **more):
        inputs = [MARK + name for name in inputs]
        name = f"/{MARK}/{MARK} {output}/{op_type}"
        return helper.make_node(op_type, inputs, [MARK + output], name, MARK, **more)

    last = {
        "none": node("Hardmax", ["c"], "y"),
        "custom": node(f"{MARK.title()}Op", ["c"], "y", domain=f"com.{MARK}"),
        "run": node("Reshape", ["c", "shape"], "y"),
        "graph": node("Add", ["c", "nowhere"], "y"),
    }[fault]
    weights = {"w": np.ones((16, 16, 3, 3), "f"), "unused": np.ones(999, "f"), "shape": [7, 7]}
    graph = helper.make_graph(
        [node("Conv", ["x", "w"], "c"), last],
        MARK,
        [value("x", 1, 16, MARK + "h", None), value("w", 16, 16, 3, 3), value(" idle", 1)],
        [value("y", *[None] * (2 if fault == "run" else 4))],
        [numpy_helper.from_array(np.array(array), MARK + name) for name, array in weights.items()],
        MARK,
    )
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid(f"com.{MARK}", 1)]
    texts = dict.fromkeys(["doc_string", "producer_name", "producer_version", "domain"], MARK)
    model = helper.make_model(graph, opset_imports=opsets, ir_version=8, **texts)
    helper.set_model_props(model, {MARK: MARK, "author": f"The {MARK} team"})
    return model


@pytest.fixture
def folder(tmp_path, monkeypatch):
    (tmp_path / MARK).mkdir()
    monkeypatch.chdir(tmp_path)
    return tmp_path / MARK


def every_output(capsys, *command):
    """What the command prints and writes, and then each format of that report."""
    assert main([*map(str, command), "--html", "-o", "out/", "--format", "sarif"]) in (0, 1, 3)
    pages = sorted(Path("out").iterdir())
    for kind in FORMATS:
        assert main(["render", str(pages[-1]), "--format", kind]) == 0
    written = [f"{page} {page.read_text(encoding='utf-8')}" for page in pages]
    return "\n".join([*capsys.readouterr(), *written])


@pytest.mark.parametrize("fault", ["none", "custom", "run", "graph", "data"])
def test_no_marker_survives_a_check(folder, capsys, fault):
    path = folder / f"{MARK}.onnx"
    model = marked_model("none" if fault == "data" else fault)
    onnx.save(model, path, save_as_external_data=True, location=f"{MARK}.weights")
    if fault == "data":
        (folder / f"{MARK}.weights").unlink()
    main([str(path), "--static", "-o", str(folder / f"{MARK}.json")])
    assert MARK in capsys.readouterr().out

    np.savez(folder / f"{MARK}.npz", **{f"{MARK}x": np.ones((1, 16, 8, 8), "f")})
    flags = ["--shape", f"{MARK}x=1,16,9,9", "--inputs", folder / f"{MARK}.npz", "--budget", 1]
    flags += ["--baseline", folder / f"{MARK}.json", "--redact"]
    assert not re.findall(f"(?i).{{,60}}{MARK}.{{,30}}", every_output(capsys, path, *flags))


def test_no_marker_survives_in_the_index_or_the_file_names(folder, capsys):
    for name in ("a", "b"):
        onnx.save(marked_model("none"), folder / f"{MARK}-{name}.onnx")
    assert MARK not in every_output(capsys, folder, "--static", "--redact")


def test_no_marker_survives_a_fix(folder, capsys):
    onnx.save(marked_model("none"), folder / f"{MARK}.onnx")
    words = ["fix", folder / f"{MARK}.onnx", "-o", folder / f"{MARK}-fast.onnx", "--freeze"]
    words += ["--shape", f"{MARK}x=1,16,9,9", "--budget", 2, "--redact", "--report", "fix.html"]
    assert main(list(map(str, words))) == 0
    assert load_report("fix.html").fix.status == "written"
    assert MARK not in capsys.readouterr().out + Path("fix.html").read_text(encoding="utf-8")


def test_no_marker_survives_a_triage_without_a_model(folder, capsys):
    lead = "2025-01-01 10:00:00.0000000 [E:onnxruntime:, sequential_executor.cc:516 ExecuteKernel] "
    lines = [
        f"Non-zero status code returned while running {MARK}Op node. Name:'{MARK} 1' Status: bad",
        f"Could not find an implementation for {MARK}Op(1) node with name '{MARK}'",
        f"Fatal error: com.{MARK}:{MARK}Op(-1) is not a registered function/op",
        f"libcustom_{MARK}.so: cannot open shared object file",
        rf"Load model from C:\{MARK}\{MARK}.onnx failed: no {MARK} in {MARK}/{MARK}",
    ]
    log = folder / f"{MARK}.log"
    log.write_text("\n".join(lead + line for line in lines))
    found = every_output(capsys, "triage", log, "--redact")
    assert "Could not find an implementation" in found
    assert not re.findall(f".{{,60}}{MARK}.{{,30}}", found)


@pytest.mark.parametrize(
    "name", [MARK, f"a {MARK}", f'"{MARK}\\', f"{MARK}=1", f"--{MARK}", "模型"]
)
def test_no_field_keeps_a_name(name):
    whole = full_report(name)
    whole.baseline = BaselineComparison(name, [])
    found = render_json(redacted(whole))
    assert MARK not in found
    assert r"\u6a21" not in found


def test_a_numbered_node_does_not_spoil_a_command():
    command = ["ortdoctor", "fix", "--opset", "21"]
    after = redacted(report(findings=[finding(nodes=["21"])], command=command))
    assert after.command == command
    assert re.fullmatch(r"name_\d", after.findings[0].nodes[0])


def test_a_name_has_one_stand_in_and_public_words_stay():
    message = 'With "x" at 1x3, 2 Conv and 1 FusedConv take 1.5 ms on CUDA: `--shape x=1,3`.'
    quote = f"Node ({HOSTILE}) failed. Type 'tensor(float)' of input 'x' is invalid: libcudnn.so.9"
    command = ["ortdoctor", "fix", "net.onnx", "-o", "net.fixed.onnx", "--dim", "batch=2"]
    found = finding(message=message, quote=quote, tensors=["x"])
    after = redacted(report(model=facts(), findings=[found], command=command))
    assert after.findings[0].message == re.sub(r"\bx\b", "input_1", message)
    assert after.findings[0].quote.endswith("of input 'input_1' is invalid: libcudnn.so.9")
    assert "Type 'tensor(float)'" in after.findings[0].quote
    assert after.findings[0].tensors == ["input_1"]
    dimension = after.model.inputs[0].shape[0]
    assert after.command[2:] == ["model.onnx", "-o", "model.fixed.onnx", "--dim", f"{dimension}=2"]
