"""Compare CoreML's rules with the real provider on seeded one-node models for each builder.

python -m tools.coreml_builders [VERSION]... [--count 40] [--seed 0] [--operator NAME]...
"""

import argparse
import random
import re
import sys
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import onnx

from ortdoctor.model.file import open_model
from ortdoctor.ort.client import Worker
from ortdoctor.ort.locate import Runtime
from ortdoctor.ort.process import WorkerError
from ortdoctor.ort.session import Session
from ortdoctor.providers.coreml_builders import BUILDERS
from ortdoctor.releases import release_of, release_text
from tools.cache import python_with
from tools.one_node_models import OPERATORS, one_node_model
from tools.oracles.answers import kept_placements
from tools.placement_accuracy import Comparison, compared


def _written(operators: list[str], count: int, seed: int, folder: Path) -> Iterator[Path]:
    for op_type in operators:
        for number in range(seed * count, (seed + 1) * count):
            path = folder / f"{op_type}-{number}.onnx"
            onnx.save(one_node_model(op_type, random.Random(path.stem)), path)
            yield path


def _loading(version: str, models: list[Path]) -> Iterator[Path]:
    """The oracle stops before the CPU provider is asked, so it takes some invalid models."""
    python = python_with(f"onnxruntime=={release_text(release_of(version))}.*")
    with Worker(Runtime(python, "python")) as worker:
        for model in models:
            with suppress(WorkerError):
                Session(worker, open_model(model).skeleton).close()
                yield model


def _show(one: Comparison) -> None:
    model = onnx.load(one.model)
    text = re.sub(r"= {[^}]{30,}}", "", " ".join(onnx.printer.to_text(model.graph).split()))
    print(f"  {one.model.stem}, opset {model.opset_import[0].version}: {text[:420]}")
    for side, placed in (("predicted", one.predicted), ("real", one.real)):
        print(f"    {side}: {placed.reasons}")


def main() -> None:
    parser = argparse.ArgumentParser(description="Hold CoreML's rules to the real provider.")
    parser.add_argument("versions", nargs="*", default=["1.32.0"])
    parser.add_argument("--count", type=int, default=40, help="models for each operator")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--operator", action="append", choices=OPERATORS)
    given = parser.parse_args()
    assert BUILDERS.keys() <= set(OPERATORS), "Every builder needs models."
    wrong_count = 0
    with tempfile.TemporaryDirectory() as folder:
        written = list(_written(given.operator or OPERATORS, given.count, given.seed, Path(folder)))
        for version in given.versions:
            models = list(_loading(version, written))
            for options in ({"ModelFormat": "NeuralNetwork"}, {"ModelFormat": "MLProgram"}):
                answers = kept_placements("coreml", version, models, options)
                found = compared("coreml", version, zip(models, answers, strict=True), options)
                wrong = [one for one in found if any(one.differences) or len({*one.counts}) > 1]
                taken = sum(not one.real.cpu_nodes for one in found)
                print(
                    f"{version} {options['ModelFormat']}: {len(wrong)} of {len(found):,} differ; "
                    f"the provider takes {taken:,} whole"
                )
                for one in {one.model.stem.split("-")[0]: one for one in wrong}.values():
                    _show(one)
                wrong_count += len(wrong)
    sys.exit(bool(wrong_count))


if __name__ == "__main__":
    main()
