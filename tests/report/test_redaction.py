import re
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper

from ortdoctor import load_report
from ortdoctor.cli.main import main
from ortdoctor.report.redaction import redacted
from ortdoctor.report.render.as_json import render_json
from ortdoctor.schema.baseline import BaselineComparison
from tests.support.models import noise, parse, save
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


ORDINARY = ("images", "audio", "voice", "speaker", "pitch", "melody")


def survivors(text):
    return re.findall(rf".{{,60}}\b(?:{'|'.join(ORDINARY)})\b.{{,30}}", text)


def ordinary_model(body="[voice] melody = Add(images, audio)"):
    graph = f"g (float[speaker,4] images, float[speaker,4] audio) => (float[?,?] melody) {{{body}}}"
    return parse(graph, pitch=np.int64([7, 7]), w=noise(3, 3))


@pytest.mark.parametrize(
    "body",
    [
        "[voice] melody = Hardmax(images)",
        "[voice] melody = Reshape(images, pitch)",
        "[voice] melody = Add(images, pitch)",
        "[voice] melody = MatMul(audio, w)",
    ],
)
def test_no_ordinary_word_survives_as_a_name(folder, capsys, body):
    path = save(ordinary_model(body), folder)
    flags = ("--shape", "images=2,4", "--budget", 1, "--redact")
    assert not survivors(every_output(capsys, path, *flags))


X = np.ones((2, 4), "f")


@pytest.mark.parametrize(
    ("body", "feeds", "wording"),
    [
        (
            "",
            {"images": X[0], "audio": X},
            r"Invalid rank for input: \w+ Got: 1 Expected: 2 Please",
        ),
        ("", {"images": X.T, "audio": X}, r"dimensions for input: \w+ for the following indices"),
        ("", {"images": X, "audio": X, "pitch": X}, r"Invalid input name: \w+"),
        (
            "",
            {"images": X, "audio": np.ones((3, 4), "f")},
            r"running Add node\. Name:'\w+' Status Message: element_wise_ops\.h:\d+ void "
            r"onnxruntime::BroadcastIterator::Append\(ptrdiff_t, ptrdiff_t\) axis == 1 \|\| "
            r"axis == largest was false\. Attempting to broadcast an axis",
        ),
        (
            "[voice] melody = Reshape(images, pitch)",
            {"images": X, "audio": X},
            r"cannot be reshaped to the requested shape\. Input shape:\{2,4\}",
        ),
        (
            "[voice] melody = Add(images, pitch)",
            {},
            r"of Optype \(Add\) bound to different types \(tensor\(float\) and tensor\(int64\)",
        ),
        (
            "[voice] melody = MatMul(audio, w)",
            {},
            r"Op \(MatMul\) \[ShapeInferenceError\] Incompatible dimensions for matrix",
        ),
        ("[voice] melody = Neg(speaker)", {}, r"is not a graph input, initializer, or output of"),
        ("[voice] melody = Relu<pitch = 1>(audio)", {}, "Unrecognized attribute: .* operator Relu"),
        ("[voice] audio = Neg(images) melody = Neg(audio)", {}, "This is an invalid model|Duplic"),
        ("[voice] melody = Sqrt(pitch)", {}, r"Type 'tensor\(int64\)' of input parameter"),
    ],
)
def test_orts_own_errors_lose_their_names_and_stay_readable(folder, capsys, body, feeds, wording):
    path = save(ordinary_model(body) if body else ordinary_model(), folder)
    with pytest.raises(Exception, match="ONNXRuntimeError") as raised:
        onnxruntime.InferenceSession(path).run(None, feeds)
    (folder / "app.log").write_text(" ".join(str(raised.value).splitlines()))
    capsys.readouterr()
    found = every_output(capsys, "triage", folder / "app.log", "--redact")
    assert not survivors(found)
    assert re.search(wording, found)


@pytest.mark.parametrize(
    "text",
    [
        "Required inputs (['images', 'audio']) are missing from input feed (['voice']).",
        "Missing Input: my images",
        "Non-zero status code returned while running voice node.",
        "No Op registered for pitch with domain_version of 1",
        "Invalid Feed Input Name:voice pitch",
        "Input name: 'images' is not in the metadata",
        "Initializer pitch appears in graph inputs and will not be treated as constant",
        "Expected shape from model of {1} does not match actual shape of {2} for output melody",
        "OP Conv(voice) running in Fallback mode.",
        "TensorRT input: images has no shape specified.",
        "Graph output (melody) does not exist in the graph.",
        "Deserialize tensor pitch failed.",
        "index by a name which does not exist:InsertedPrecisionFreeCast_audiofor node: voice",
        "Name:'the voice ... and speaker' Status Message: no",
        "no route to 10.1.2.3, or 10.1.2.3:8080",
        "no route to [fe80::1:2:3]:80, 2001:db8::10:1:2:3 or ::ffff:10.1.2.3",
        "card 10:01:02:03:aa:bb",
        "cannot reach voice.example.com, voice-lab or voice7",
        "cannot connect to voice",
        "no reply from voice:8080",
        "on host voice, user=speaker",
        "kim@voice refused",
        "see https://voice/speaker",
    ],
)
def test_names_and_addresses_go_from_a_message_with_no_model(text):
    after = redacted(report(findings=[finding(quote=text)])).findings[0].quote
    assert not re.findall("|".join([*ORDINARY, r"10\.1|1:2:3|aa:bb"]), after)


def test_a_stored_report_knows_the_models_names_in_its_messages(folder, capsys):
    path = save(
        ordinary_model("speaker = Neg(images) melody = Neg(speaker) voice = Neg(w)"), folder
    )
    (folder / "app.log").write_text("[ONNXRuntimeError] : 1 : FAIL : The voice is too loud")
    main(["triage", str(folder / "app.log"), "--model", str(path), "-o", "stored.html"])
    capsys.readouterr()
    found = every_output(capsys, "render", "stored.html", "--redact")
    assert not survivors(found)
    assert re.search(r"The name_\d+ is too loud", found)


def test_a_name_that_is_one_of_orts_words_leaves_its_sentence_whole():
    quote = (
        "Name:'shape' Status Message: The input tensor cannot be reshaped to the requested shape"
    )
    before = report(findings=[finding(quote=quote, tensors=["input"], message="An input shape.")])
    [after] = redacted(before).findings
    assert re.sub(r"name_\d", "shape", after.quote) == quote != after.quote
    assert after.message == "An input shape."


def test_a_file_of_any_name_goes_from_the_command():
    command = ["ortdoctor", "triage", "voice", "--python", "audio", "--provider", "cuda"]
    after = redacted(report(command=command)).command
    assert after == ["ortdoctor", "triage", "name_1", "--python", "name_2", "--provider", "cuda"]


def test_the_host_of_a_syslog_prefix_goes_from_the_message_too(folder, capsys):
    line = "Mar  1 10:00:00 voice app[1]: [ONNXRuntimeError] : 1 : FAIL : voice gave no reply"
    (folder / "app.log").write_text(line)
    assert not survivors(every_output(capsys, "triage", folder / "app.log", "--redact"))
