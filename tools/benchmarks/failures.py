"""Break corpus models in seeded ways, and count how often `check` names the true cause.

    python -m tools.benchmarks.failures [--count N] [--seed S]

A break counts only if the model then fails. It is blamed wrongly if another finding names a cause.
"""

import argparse
import itertools
import tempfile
from collections import Counter, defaultdict
from functools import cache
from pathlib import Path

import numpy as np
import onnx

from ortdoctor import Report, diagnose
from ortdoctor.model.names import name_nodes
from ortdoctor.model.walk import copy_of
from ortdoctor.ort.worker.runtime import onnxruntime
from tools.benchmarks.breaking import KINDS, Break, Shapes, Subject
from tools.corpus import corpus_model

_TOKENS: Shapes = dict.fromkeys(["input_ids", "attention_mask", "token_type_ids"], (1, 32))
_MODELS: dict[str, Shapes] = {
    "ocr_det": {"x": (1, 3, 160, 160)},
    "ocr_rec": {"x": (1, 3, 48, 320)},
    "ocr_cls": {"x": (1, 3, 48, 192)},
    "magika": {"bytes": (1, 2048)},
    "minilm": _TOKENS,
    "minilm_q8": _TOKENS,
}
_CAUSES = {"input-size-limit", "input-value-out-of-range"}
_BUDGET_S = 10


@cache
def _traced(name: str) -> tuple[onnx.ModelProto, dict[str, np.ndarray]]:
    model = onnx.load(corpus_model(name))
    name_nodes(model.graph)
    tapped, ends = copy_of(model), {info.name for info in model.graph.output}
    names = [n.output[0] for n in model.graph.node if n.op_type != "Constant"]
    tapped.graph.output.extend(onnx.ValueInfoProto(name=n) for n in names if n not in ends)
    feeds = {
        info.name: np.ones(
            _MODELS[name][info.name],
            onnx.helper.tensor_dtype_to_np_dtype(info.type.tensor_type.elem_type),
        )
        for info in model.graph.input
    }
    values = onnxruntime().InferenceSession(tapped.SerializeToString()).run(names, feeds)
    return model, dict(zip(names, values, strict=True))


def _check(subject: Subject, broken: Break, folder: Path) -> Report:
    onnx.save(subject.model, folder / "model.onnx")
    options = dict(broken.options)
    if broken.arrays:
        np.savez(folder / "inputs.npz", allow_pickle=False, **broken.arrays)
        options["inputs"] = folder / "inputs.npz"
    return diagnose(folder / "model.onnx", providers="cpu", budget=_BUDGET_S, **options)


def _score(report: Report, broken: Break) -> str:
    causes = [f for f in report.findings if f.severity == "error" or f.rule in _CAUSES]
    if any(f.rule not in (broken.rule, "baked-in-dimension") for f in causes):
        return "wrong"
    for found in (f for f in causes if f.rule == broken.rule):
        if broken.node in ("", *found.nodes) and broken.words in found.message:
            return "right"
        if found.nodes or broken.words:
            return "wrong"
    return "no cause"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    random, kinds = np.random.default_rng(arguments.seed), itertools.cycle(KINDS)
    scores: dict[str, Counter[str]] = defaultdict(Counter)
    with tempfile.TemporaryDirectory() as folder:
        while sum(map(Counter.total, scores.values())) < arguments.count:
            kind = next(kinds)
            for name in random.permutation(list(_MODELS)):
                model, tensors = _traced(name)
                subject = Subject(copy_of(model), _MODELS[name], tensors, random)
                if not (broken := KINDS[kind](subject)):
                    continue
                report = _check(subject, broken, Path(folder))
                if report.runs[0].status != "ok" or report.diagnoses:
                    scores[kind][score := _score(report, broken)] += 1
                    if score != "right":
                        print(f"{score}: {kind} in {name}, {broken}: {report.verdict}", flush=True)
                break
    for kind, counts in (*scores.items(), ("All", sum(scores.values(), Counter[str]()))):
        print(f"| {kind} | {counts['right']} | {counts['no cause']} | {counts['wrong']} |")


if __name__ == "__main__":
    main()
