"""Learns the limits of a release that is newer than our table, from its own refusals."""

import re
from collections.abc import Callable

from onnx import helper, parser

from ortdoctor.schema.releases import Limits, known_limits

_BEYOND_ANY_RELEASE = 999


def probe_limits(version: str, refusal: Callable[[bytes], str]) -> Limits:
    """`refusal` tries to load a model, and returns ORT's message."""
    known = known_limits(version)

    def stated(pattern: str, ir_version: int, opsets: dict[str, int]) -> int | None:
        graph = parser.parse_graph("probe (float[1] x) => (float[1] y) { y = Relu(x) }")
        imports = [helper.make_opsetid(*opset) for opset in ({"": 17} | opsets).items()]
        model = helper.make_model(graph, ir_version=ir_version, opset_imports=imports)
        found = re.search(pattern, refusal(model.SerializeToString()))
        return int(found[1]) if found else None

    ir_version = stated(r"max supported IR version: (\d+)", _BEYOND_ANY_RELEASE, {})
    opset = stated(r"is till opset (\d+)", 8, {"": _BEYOND_ANY_RELEASE})
    ml_opset = stated(r"is till opset (\d+)", 8, {"ai.onnx.ml": _BEYOND_ANY_RELEASE})
    if ir_version and opset and ml_opset:
        return Limits(version, ir_version, {"ai.onnx": opset, "ai.onnx.ml": ml_opset})
    return known
