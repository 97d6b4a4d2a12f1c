"""Add an ONNX Runtime release to the kernel tables in rules/providers/, or read one again.

python -m tools.add_release cuda 1.32.0        (the CPU table too)
python -m tools.add_release directml 1.24.4
"""

import argparse
import itertools
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import msgspec

from ortdoctor.bundled import PROVIDER_TABLES
from ortdoctor.files import replacing
from ortdoctor.placement.tables import Row, TableFile
from ortdoctor.providers.registry import TABLED_PROVIDERS, get_provider
from ortdoctor.releases import Release, release_of
from tools.oracles.kernel_rows import Listing, OpsetKernel, OpsetKernels, kernels_by_operator
from tools.oracles.real import run_script

ByRelease = dict[Release, OpsetKernels]


def read_wheel(provider: str, version: str) -> Listing:
    with tempfile.TemporaryDirectory() as folder:
        target = Path(folder, "kernels.json")
        run_script(provider, version, "list_kernels.py", target)
        return msgspec.json.decode(target.read_bytes(), type=Listing)


def add_to_table(path: Path, version: str, kernels: dict[str, OpsetKernels]) -> None:
    """The version takes the place of any other with the same minor number."""
    old = msgspec.json.decode(path.read_bytes(), type=TableFile)
    added = release_of(version)
    kept = [known for known in old.versions if release_of(known) != added]
    versions = sorted([*kept, version], key=release_of)
    operators = {}
    for key in sorted({*old.operators, *kernels}):
        rows = msgspec.json.decode(old.operators.get(key, b"[]"), type=list[Row])
        by_release = {release_of(v): _served(rows, release_of(v)) for v in kept}
        if rows := sorted(_rows(by_release | {added: kernels.get(key, set())})):
            operators[key] = rows
    with replacing(path) as partial:
        partial.write_bytes(_one_row_a_line(versions, operators))


def _served(rows: list[Row], release: Release) -> OpsetKernels:
    return {(row.opsets, row.kernel) for row in rows if row.serves_release(release)}


def _rows(by_release: ByRelease) -> Iterator[Row]:
    """One row for each unbroken run of releases that have a kernel."""
    places: dict[OpsetKernel, list[tuple[int, Release]]] = defaultdict(list)
    for place, release in enumerate(sorted(by_release)):
        for entry in by_release[release]:
            places[entry].append((place - len(places[entry]), release))
    for (opsets, kernel), found in places.items():
        for _, run in itertools.groupby(found, key=lambda pair: pair[0]):
            releases = [release for _, release in run]
            yield Row(opsets, (releases[0], releases[-1]), kernel)


def _one_row_a_line(versions: list[str], operators: dict[str, list[Row]]) -> bytes:
    encode = msgspec.json.encode
    entries = (
        b"%s:[\n%s]" % (encode(key), b",\n".join(map(encode, rows)))
        for key, rows in operators.items()
    )
    return b'{"versions":%s,\n"operators":{\n%s}}\n' % (encode(versions), b",\n".join(entries))


def main() -> None:
    parser = argparse.ArgumentParser(description="Add a release to the kernel tables.")
    parser.add_argument("provider", choices=TABLED_PROVIDERS)
    parser.add_argument("version", help="of onnxruntime-gpu or onnxruntime-directml")
    given = parser.parse_args()
    listing = read_wheel(given.provider, given.version)
    for provider in ("cpu", "cuda") if given.provider == "cuda" else (given.provider,):
        path = PROVIDER_TABLES / f"{provider}.json"
        add_to_table(
            path, given.version, kernels_by_operator(listing, get_provider(provider).ort_name)
        )
        print(f"Wrote {path}")


if __name__ == "__main__":
    main()
