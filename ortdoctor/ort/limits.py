"""Learns the limits of a release that is newer than our table, from its own refusals."""

from onnx import helper, parser

from ortdoctor.model.skeleton import Skeleton
from ortdoctor.ort.client import Worker
from ortdoctor.ort.messages import meaning_of
from ortdoctor.ort.session import load_failure
from ortdoctor.releases import NEWEST_KNOWN, Limits, known_limits, release_of

_BEYOND_ANY_RELEASE = 999


def limits_of(worker: Worker) -> Limits:
    version = worker.info.ort_version
    return known_limits(version) if release_of(version) <= NEWEST_KNOWN else probe_limits(worker)


def probe_limits(worker: Worker) -> Limits:
    version = worker.info.ort_version

    def stated(ir_version: int, opsets: dict[str, int]) -> int | None:
        graph = parser.parse_graph("probe (float[1] x) => (float[1] y) { y = Relu(x) }")
        imports = [helper.make_opsetid(*opset) for opset in ({"": 17} | opsets).items()]
        model = helper.make_model(graph, ir_version=ir_version, opset_imports=imports)
        failure = load_failure(worker, Skeleton(model, worker.scratch))
        limit = meaning_of(failure).values.get("limit") if failure else None
        return int(limit) if limit else None

    ir_version = stated(_BEYOND_ANY_RELEASE, {})
    opset = stated(8, {"": _BEYOND_ANY_RELEASE})
    ml_opset = stated(8, {"ai.onnx.ml": _BEYOND_ANY_RELEASE})
    if ir_version and opset and ml_opset:
        return Limits(version, ir_version, {"ai.onnx": opset, "ai.onnx.ml": ml_opset})
    return known_limits(version)
