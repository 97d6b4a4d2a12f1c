"""Compare the predicted placement with the real provider's, on the corpus or on given models.

python -m tools.placement_accuracy cuda 1.32.0 [MODEL]...
python -m tools.placement_accuracy directml 1.24.4 [MODEL]...
python -m tools.placement_accuracy webgpu 1.32.0 --fixed [MODEL]...
python -m tools.placement_accuracy coreml 1.32.0 --fixed --option ModelFormat=MLProgram [MODEL]...
python -m tools.placement_accuracy coreml 1.32.0 --fixed --random 200
"""

import argparse
import re
import tempfile
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import onnx

from ortdoctor.model.describe import describe
from ortdoctor.model.dimensions import with_input_shapes
from ortdoctor.model.file import open_model
from ortdoctor.options import WorkloadOptions
from ortdoctor.ort.client import Worker
from ortdoctor.ort.locate import Runtime
from ortdoctor.placement.predict import predict
from ortdoctor.providers.registry import PREDICTED_PROVIDERS
from ortdoctor.releases import release_of, release_text
from ortdoctor.workload.workload import Workload
from tools.cache import python_with
from tools.corpus import CORPUS, corpus_model
from tools.oracles.answers import kept_placements
from tools.oracles.cuda import numpy_pin
from tools.oracles.placed import Placed
from tools.oracles.real import real_placements
from tools.random_graphs import random_model


@dataclass(frozen=True)
class Comparison:
    model: Path
    predicted: Placed
    real: Placed

    @property
    def agreed(self) -> int:
        return (_nodes(self.predicted) & _nodes(self.real)).total()

    @property
    def counts(self) -> tuple[int | None, int | None]:
        """Partitions where there are any, and otherwise copies; predicted and real."""
        if self.real.partition_count is None:
            return self.predicted.memcpy_count, self.real.memcpy_count
        return self.predicted.partition_count, self.real.partition_count

    @property
    def differences(self) -> tuple[Counter[tuple[str, str]], Counter[tuple[str, str]]]:
        """The CPU nodes that were only predicted, and those that were missed."""
        predicted, real = _nodes(self.predicted), _nodes(self.real)
        return predicted - real, real - predicted


def _nodes(placed: Placed) -> Counter[tuple[str, str]]:
    """Nodes whose names ORT or ortdoctor made up pair up by operator."""

    def own_name(op_type: str, name: str) -> str:
        made_up = re.fullmatch(rf"{op_type}(#.*|_token_\d+)?|.*/GatherSliceToSplitFusion.*", name)
        return "" if made_up else re.sub(r"#\d+$", "", name)  # Two branches can share a name.

    return Counter((op_type, own_name(op_type, name)) for op_type, name in placed.cpu_nodes)


def compare(
    provider: str, version: str, models: Sequence[Path], options: dict[str, str] | None = None
) -> list[Comparison]:
    """Raises RuntimeError if the real provider does not load a model."""
    answers = real_placements(provider, version, models, options)
    for model in (model for model, real in zip(models, answers, strict=True) if real is None):
        raise RuntimeError(f"The real provider did not load {model}.")
    return compared(provider, version, zip(models, answers, strict=True), options or {})


def compared(
    provider: str,
    version: str,
    answers: Iterable[tuple[Path, Placed | None]],
    options: dict[str, str],
) -> list[Comparison]:
    """The prediction runs on the CPU package of the same release, as it does with --ort."""
    minor = release_text(release_of(version))
    python = python_with(f"onnxruntime=={minor}.*", *numpy_pin(version))
    comparisons = []
    with Worker(Runtime(python, "python")) as worker:
        for model, real in answers:
            if real is not None:
                source = open_model(model).skeleton
                found = predict(worker, source, [provider], version, {provider: options})[provider]
                nodes = [(node.op_type, node.name) for node in found.cpu_nodes]
                reasons = {node.name: node.detail for node in found.cpu_nodes}
                predicted = Placed(nodes, found.memcpy_count, found.partition_count, reasons)
                comparisons.append(Comparison(model, predicted, real))
    return comparisons


def precision_and_recall(comparisons: Sequence[Comparison]) -> tuple[float, float]:
    """Of the CPU nodes, pooled."""
    agreed = sum(one.agreed for one in comparisons)
    predicted = sum(len(one.predicted.cpu_nodes) for one in comparisons)
    real = sum(len(one.real.cpu_nodes) for one in comparisons)
    return agreed / predicted if predicted else 1.0, agreed / real if real else 1.0


def _with_fixed_shapes(model: Path, folder: Path) -> Path:
    """At the sizes that ortdoctor would choose."""
    workload = Workload(describe(open_model(model)), WorkloadOptions())
    copy = Path(tempfile.mkdtemp(dir=folder), f"{model.stem}-fixed.onnx")
    onnx.save(with_input_shapes(onnx.load(model), workload.shapes(workload.cases[0])), copy)
    return copy


def _random_graph(seed: int, folder: Path) -> Path:
    dtype, path = ("float", "float16")[seed % 2], folder / f"{seed}.onnx"
    onnx.save(random_model(seed, range(14, 24), [dtype]), path)
    return path


def _print(comparisons: Sequence[Comparison]) -> None:
    print(f"{'predicted / real':<44} {'CPU nodes':>13} {'copies or partitions':>21}")
    for one in comparisons:
        nodes = f"{len(one.predicted.cpu_nodes)} / {len(one.real.cpu_nodes)}"
        print(f"{one.model.stem:<44} {nodes:>13} {'{} / {}'.format(*one.counts):>21}")
    precision, recall = precision_and_recall(comparisons)
    real = sum(len(one.real.cpu_nodes) for one in comparisons)
    exact = sum(one.counts[0] == one.counts[1] for one in comparisons)
    print(f"{real:,} real CPU nodes: precision {precision:.2%}, recall {recall:.2%}")
    print(f"The count is exact on {exact} of {len(comparisons)}")


def main() -> None:
    parser = argparse.ArgumentParser(description="Compare predicted and real placement.")
    parser.add_argument("provider", choices=PREDICTED_PROVIDERS)
    parser.add_argument("version")
    parser.add_argument("models", nargs="*", type=Path)
    parser.add_argument("--option", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--fixed", action="store_true", help="also with fixed input shapes")
    parser.add_argument("--random", type=int, default=0, metavar="N", help="N seeded random graphs")
    given = parser.parse_intermixed_args()
    options = dict(pair.split("=", 1) for pair in given.option)
    with tempfile.TemporaryDirectory() as folder:
        models = given.models + [_random_graph(seed, Path(folder)) for seed in range(given.random)]
        models = models or [corpus_model(name) for name in CORPUS]
        models += [_with_fixed_shapes(model, Path(folder)) for model in models if given.fixed]
        answers = kept_placements(given.provider, given.version, models, options)
        pairs = list(zip(models, answers, strict=True))
        for model in (model for model, real in pairs if real is None):
            print(f"The real provider does not load {model.stem}, so it is left out.")
        _print(compared(given.provider, given.version, pairs, options))


if __name__ == "__main__":
    main()
