"""Errors that the real ORT is made to throw, in each form in which people paste them."""
# ruff: noqa: E501

import pickle
from functools import cache

import numpy as np
import onnxruntime
import pytest

from ortdoctor.report.redaction import redacted
from tests.support.models import parse
from tests.support.pasting import FORMS, report_on, said

ADD = (
    "g (float[N,3,8,8] secret, float[N,3,8,8] mask) => (float[N,3,8,8] y) { y = Add(secret, mask) }"
)


def floats(*shape):
    return np.ones(shape, np.float32)


def ints(*values):
    return np.array(values, np.int64)


def session(model):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])


def feeding(outputs=None, **feeds):
    feeds = {"secret": floats(1, 3, 8, 8), "mask": floats(1, 3, 8, 8)} | feeds
    given = {name: value for name, value in feeds.items() if value is not None}
    return lambda: session(parse(ADD).SerializeToString()).run(outputs, given)


def running(body, **feeds):
    def run():
        inputs = (
            f"{'float' if value.dtype == np.float32 else 'int64'}[{','.join('?' * value.ndim)}] {name}"
            for name, value in feeds.items()
        )
        model = parse(f"g ({', '.join(inputs)}) => (float y) {{ {body} }}", opset=17)
        model.graph.output[0].type.tensor_type.ClearField("shape")
        model.graph.node[0].name = "secret"
        session(model.SerializeToString()).run(None, feeds)

    return run


ONE = {"a": floats(2)}
FED, NODE, GRAPH = "wrong-input", "failing-node", "invalid-graph"
CASES = {
    "size": (feeding(secret=floats(1, 3, 8, 320)), FED, "320 on axis 3 where the model takes 8"),
    "layout": (feeding(secret=floats(1, 8, 8, 3)), FED, "transpose(0, 3, 1, 2)"),
    "grey": (feeding(secret=floats(1, 1, 8, 8)), FED, "1 for grey"),
    "rank": (feeding(secret=floats(3, 8, 8)), FED, "has 3 axes, and the model takes 4. Add"),
    "type": (feeding(secret=np.ones((1, 3, 8, 8))), FED, "as double, and the model takes float"),
    "name": (feeding(secrets=floats(1)), FED, 'feeds "secrets", and the model has no'),
    "missing": (feeding(secret=None), FED, 'needs "secret"'),
    "number": (feeding(secret=np.float32(1)), FED, "a plain number"),
    "output": (feeding(["secrets"]), "wrong-call", 'asks for "secrets"'),
    "arguments": (feeding("y"), "wrong-call", "a list of output names"),
    "pickle": (lambda: pickle.dumps(session(parse(ADD).SerializeToString())), "wrong-call", "worker"),
    "proto": (lambda: session(parse(ADD)), "wrong-call", "SerializeToString"),
    "no file": (lambda: session("secret.onnx"), "unreadable-model", "no model file"),
    "web page": (lambda: session(b"<html>"), "unreadable-model", "not a whole ONNX model"),
    "too long": (running("y = Add(a, b)", a=floats(600), b=floats(512)), NODE, "at most 512"),
    "disagree": (running("y = Add(a, b)", a=floats(6), b=floats(7)), NODE, "two inputs disagree"),
    "position": (running("y = Gather(a, b)", a=floats(512), b=ints(512)), NODE, "512 positions"),
    "word": (running("y = Gather(a, b)", a=floats(30000), b=ints(31000)), NODE, "tokenizer"),
    "index": (running("y = GatherND(a, b)", a=floats(5), b=ints(9)), NODE, "outside its table"),
    "stride": (running("y = Concat<axis=0>(a, b)", a=floats(1, 45), b=floats(1, 46)), NODE, "stride"),
    "features": (running("y = MatMul(a, b)", a=floats(2, 3), b=floats(4, 5)), NODE, "features"),
    "channels": (running("y = Conv(a, b)", a=floats(1, 4, 3), b=floats(1, 3, 3)), NODE, "got 4 chan"),
    "short": (running("y = Conv(a, b)", a=floats(1, 1, 2), b=floats(1, 1, 3)), NODE, "too short"),
    "top": (running("y, k = TopK(a, b)", a=floats(3), b=ints(5)), NODE, "best 5 of only 3"),
    "negative": (running("y = ConstantOfShape(a)", a=ints(-3, 2)), NODE, "negative"),
    "huge": (running("y = ConstantOfShape(a)", a=ints(10**7, 10**7)), "out-of-memory", "No machine"),
    "empty": (running("y = Reshape(a, b)", a=floats(0, 1), b=ints(1)), NODE, "an empty tensor"),
    "batch": (
        running("y = Reshape(a, b)", a=floats(4, 6), b=ints(1, 6)),
        "baked-in-dimension",
        "a batch of 1 from tracing, and this run had 4",
    ),
    "no cast": (running("y = Add(a, b)", a=floats(2), b=ints(1, 2)), GRAPH, "float and int64"),
    "integers": (running("y = Sqrt(a)", a=ints(2)), GRAPH, "Sqrt node gets int64"),
    "attribute": (running("y = Relu<secrets=1>(a)", **ONE), GRAPH, 'attribute "secrets"'),
    "later": (running("y = Gelu(a)", **ONE), GRAPH, "at opset 20 or later"),
    "undefined": (running("y = Relu(secrets)", **ONE), GRAPH, "which nothing defines"),
    "cycle": (running("y = Add(a, k) k = Abs(y)", **ONE), GRAPH, "cycle"),
    "custom": (running("y = com.microsoft.Secret(a)", **ONE), "missing-kernel", "Upgrade ORT"),
    "unknown": (running("y = Tile(a, b)", a=floats(2, 2), b=ints(1)), "logged-error", "Tile node"),
}  # fmt: skip


@cache
def thrown(case):
    with pytest.raises(Exception) as caught:
        CASES[case][0]()
    return f"{caught.type.__module__}.{caught.type.__name__}: {caught.value}".removeprefix(
        "builtins."
    )


@pytest.mark.parametrize("case", CASES)
def test_the_cause_is_the_same_in_every_form(tmp_path, case):
    _, rule, words = CASES[case]
    for name, form in {"plain": str, **FORMS}.items():
        findings = report_on(tmp_path, form(thrown(case))).findings
        assert [(f.rule, f.severity) for f in findings] == [(rule, "error")], name
        assert words in said(findings[0]), name


@pytest.mark.parametrize("case", CASES)
def test_redaction_leaves_no_name(tmp_path, case):
    for name in ("traceback", "wrapped", "json"):
        report = redacted(report_on(tmp_path, FORMS[name](thrown(case))))
        assert "secret" not in repr(report).lower(), name
