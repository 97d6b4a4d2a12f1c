"""What predicting WebGPU and CoreML adds to a `--static` run. Run it on an idle machine.

python -m tools.benchmarks.predictions [MODEL]...
"""

import sys
import tempfile
from pathlib import Path
from statistics import geometric_mean, median

from ortdoctor.providers.registry import DEFAULT_PROVIDERS
from tools.benchmarks.processes import ortdoctor_command, print_header, print_row, usage
from tools.corpus import CORPUS, corpus_model

_TURNS = 5
_SIDES = (DEFAULT_PROVIDERS, (*DEFAULT_PROVIDERS, "webgpu", "coreml"))


def main() -> None:
    print_header("Model", "`--static`", "With WebGPU and CoreML too", "Ratio")
    ratios = []
    for name in sys.argv[1:] or CORPUS:
        commands = [
            ortdoctor_command(corpus_model(name), "--static", "--provider", ",".join(providers))
            for providers in _SIDES
        ]
        with tempfile.TemporaryDirectory() as scratch:
            turns = [[usage(one, Path(scratch)).seconds for one in commands] for _ in range(_TURNS)]
        ratios.append(median(more / plain for plain, more in turns))
        times = (f"{median(side):.2f} s" for side in zip(*turns, strict=True))
        print_row(name, *times, f"{ratios[-1]:.2f}")
    print_row("Geometric mean", "", "", f"{geometric_mean(ratios):.2f}")


if __name__ == "__main__":
    main()
