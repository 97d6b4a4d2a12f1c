"""Which ORT packages a Python holds. It reads their files, so it works when the import fails."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

_DISTRIBUTION = re.compile(r"((?:onnxruntime|ort_nightly)\w*)-(\d[^-]*)\.dist-info", re.IGNORECASE)


@dataclass(frozen=True)
class Installation:
    search_path: list[Path]
    packages: dict[str, str]
    """The version of each distribution, by name."""
    runtimes: list[str]
    """The distributions that own the `onnxruntime` folder. There is room for one only."""
    binaries: Path | None
    """The folder of the native libraries that an import would load."""


def find_installation(search_path: list[Path]) -> Installation:
    """`search_path` is that Python's sys.path."""
    packages: dict[str, str] = {}
    runtimes_by_folder: dict[Path, list[str]] = {}
    for name, version, record in _distributions(search_path):
        packages.setdefault(name, version)
        if _owns_runtime(record):
            runtimes_by_folder.setdefault(record.parent.parent, []).append(name)
    # A package further down the search path is hidden by the first, and harms nothing.
    runtimes = next(iter(runtimes_by_folder.values()), [])
    folders = (folder / "onnxruntime" / "capi" for folder in search_path)
    return Installation(search_path, packages, runtimes, next(filter(Path.is_dir, folders), None))


def _distributions(search_path: list[Path]) -> Iterator[tuple[str, str, Path]]:
    for folder in dict.fromkeys(search_path):
        for entry in sorted(folder.glob("[oO]*.dist-info")):
            if found := _DISTRIBUTION.fullmatch(entry.name):
                yield found[1].lower().replace("_", "-"), found[2], entry / "RECORD"


def _owns_runtime(record: Path) -> bool:
    """Plugins and extensions are named like a runtime, but keep to folders of their own."""
    with suppress(OSError):
        return b"\nonnxruntime/__init__.py," in b"\n" + record.read_bytes()
    return False
