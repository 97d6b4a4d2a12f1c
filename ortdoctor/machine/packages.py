"""Which ORT packages a Python holds. It reads their files, so it works when the import fails."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple


@dataclass(frozen=True)
class Installation:
    search_path: list[Path]
    packages: dict[str, str]
    """The version of each distribution, by name."""
    runtimes: list[str]
    """The distributions that own the `onnxruntime` folder. There is room for one only."""
    binaries: Path | None
    """The folder of the native libraries that an import would load."""


class Package(NamedTuple):
    name: str
    version: str
    is_runtime: bool
    """Plugins and extensions are named like a runtime, but keep to folders of their own."""


def find_installation(search_path: list[Path]) -> Installation:
    """`search_path` is that Python's sys.path."""
    packages: dict[str, str] = {}
    runtimes: list[str] = []
    for found in map(packages_in, dict.fromkeys(search_path)):
        for package in found:
            packages.setdefault(package.name, package.version)
        # A package further down the search path is hidden by the first, and harms nothing.
        runtimes = runtimes or [package.name for package in found if package.is_runtime]
    folders = (folder / "onnxruntime" / "capi" for folder in search_path)
    return Installation(search_path, packages, runtimes, next(filter(Path.is_dir, folders), None))


def packages_in(folder: Path) -> list[Package]:
    from importlib.metadata import Distribution  # Slow to import, so not before a worker starts.

    packages = []
    for path in sorted(folder.glob("[oO]*.dist-info")):
        if not path.name.lower().startswith(("onnxruntime", "ort_nightly")):
            continue
        # A package that is damaged or half removed still has its folder's name.
        package, (name, _, version) = Distribution.at(path), path.stem.partition("-")
        is_runtime = False
        with suppress(UnicodeDecodeError):
            if package.read_text("METADATA"):
                stated = package.metadata.json
                name, version = str(stated.get("name", name)), str(stated.get("version", version))
        with suppress(UnicodeDecodeError):
            files = (package.read_text("RECORD") or "").splitlines()
            is_runtime = any(file.startswith("onnxruntime/__init__.py,") for file in files)
        packages.append(Package(name.lower().replace("_", "-"), version, is_runtime))
    return packages


def holds_release(folder: Path, release: str) -> bool:
    """Whether ORT's CPU package is there, at a release such as "1.22" or "1.22.0"."""
    versions = (package.version for package in packages_in(folder) if package.name == "onnxruntime")
    return any(f"{version}.".startswith(f"{release}.") for version in versions)
