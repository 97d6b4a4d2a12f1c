"""Compare the predicted placement with the real provider's, on the corpus or on given models.

python -m tools.placement_accuracy cuda 1.32.0 [MODEL]...
python -m tools.placement_accuracy directml 1.24.4 [MODEL]...
"""

import argparse
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ortdoctor.model.file import open_model
from ortdoctor.ort.client import Worker
from ortdoctor.ort.locate import Runtime
from ortdoctor.placement.predict import predict
from ortdoctor.providers.registry import PREDICTED_PROVIDERS
from ortdoctor.releases import release_of, release_text
from tools.cache import python_with
from tools.corpus import CORPUS, corpus_model
from tools.oracles.cuda import numpy_pin
from tools.oracles.real import Placed, real_placements


@dataclass(frozen=True)
class Comparison:
    model: Path
    predicted: Placed
    real: Placed

    @property
    def agreed(self) -> int:
        return (Counter(self.predicted.cpu_nodes) & Counter(self.real.cpu_nodes)).total()


def compare(provider: str, version: str, models: Sequence[Path]) -> list[Comparison]:
    """The prediction runs on the CPU package of the same release, as it does with --ort."""
    minor = release_text(release_of(version))
    python = python_with(f"onnxruntime=={minor}.*", *numpy_pin(version))
    comparisons = []
    with Worker(Runtime(python, "python")) as worker:
        for model, real in zip(models, real_placements(provider, version, models), strict=True):
            if real is None:
                raise RuntimeError(f"The real provider did not load {model}.")
            found = predict(worker, open_model(model).skeleton, [provider], version)[provider]
            nodes = [(node.op_type, node.name) for node in found.cpu_nodes]
            comparisons.append(Comparison(model, Placed(nodes, found.memcpy_count), real))
    return comparisons


def precision_and_recall(comparisons: Sequence[Comparison]) -> tuple[float, float]:
    """Of the CPU nodes, pooled."""
    agreed = sum(one.agreed for one in comparisons)
    predicted = sum(len(one.predicted.cpu_nodes) for one in comparisons)
    real = sum(len(one.real.cpu_nodes) for one in comparisons)
    return agreed / predicted if predicted else 1.0, agreed / real if real else 1.0


def main() -> None:
    parser = argparse.ArgumentParser(description="Compare predicted and real placement.")
    parser.add_argument("provider", choices=PREDICTED_PROVIDERS)
    parser.add_argument("version")
    parser.add_argument("models", nargs="*", type=Path)
    given = parser.parse_args()
    models = given.models or [corpus_model(name) for name in CORPUS]
    comparisons = compare(given.provider, given.version, models)
    print(f"{'predicted / real':<16} {'CPU nodes':>13} {'copies':>13}")
    for one in comparisons:
        nodes = f"{len(one.predicted.cpu_nodes)} / {len(one.real.cpu_nodes)}"
        copies = f"{one.predicted.memcpy_count} / {one.real.memcpy_count}"
        print(f"{one.model.stem:<16} {nodes:>13} {copies:>13}")
    print("Precision {:.2%}, recall {:.2%}".format(*precision_and_recall(comparisons)))


if __name__ == "__main__":
    main()
