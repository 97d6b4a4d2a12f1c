"""From the arguments of the public functions to Options."""

import math
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from ortdoctor.errors import OrtDoctorError
from ortdoctor.schema.options import Options, RuntimeOptions, WorkloadOptions
from ortdoctor.schema.providers import parse_provider

PathLike = str | os.PathLike[str]
InputShapes = Mapping[str, Sequence[int]]


def make_options(
    *,
    providers: str | Iterable[str],
    ort: str | None,
    python: PathLike | None,
    install: bool,
    shapes: InputShapes | Sequence[InputShapes],
    dims: Mapping[str, int] | None,
    inputs: PathLike | Sequence[PathLike],
    budget: float,
    static: bool = False,
) -> Options:
    if not 0 < budget < math.inf:
        raise OrtDoctorError(f"The budget must be a number of seconds above 0, not {budget}.")
    scenarios = [shapes] if isinstance(shapes, Mapping) else shapes
    files = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
    names = [providers] if isinstance(providers, str) else providers
    return Options(
        RuntimeOptions(Path(python) if python else None, ort, install),
        WorkloadOptions(
            [{name: tuple(map(int, one[name])) for name in one} for one in scenarios if one],
            {name: int(size) for name, size in (dims or {}).items()},
            [Path(file) for file in files],
        ),
        tuple(dict.fromkeys(map(parse_provider, names))),
        static,
        budget,
    )
