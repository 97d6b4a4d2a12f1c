"""The native libraries that the system's loader would find."""

import mmap
import os
import struct
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

# VS_FIXEDFILEINFO's signature and layout version. The file's own version follows.
_VERSION_RESOURCE = struct.pack("<II", 0xFEEF04BD, 0x10000)


def reachable_libraries(binaries: Path) -> str:
    """Text that holds the name of each library which the loader can reach from this folder."""
    return file_names([binaries, *_loader_folders()]) + _loader_cache()


def _loader_folders() -> list[Path]:
    variable = "PATH" if os.name == "nt" else "LD_LIBRARY_PATH"
    return [Path(folder) for folder in os.environ.get(variable, "").split(os.pathsep) if folder]


def _loader_cache() -> str:
    """The names of the libraries that ldconfig knows, among other bytes."""
    with suppress(OSError):
        return Path("/etc/ld.so.cache").read_bytes().decode("latin-1")
    return ""


def file_names(folders: Iterable[Path]) -> str:
    names = ""
    for folder in folders:
        with suppress(OSError):
            names += "".join(f"{path.name}\n" for path in folder.iterdir())
    return names


def dll_version(path: Path) -> str | None:
    """The first three numbers of a DLL's file version."""
    with (
        suppress(OSError, ValueError, struct.error),
        path.open("rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data,
    ):
        if (start := data.rfind(_VERSION_RESOURCE)) >= 0:
            minor, major, _, patch = struct.unpack_from("<4H", data, start + len(_VERSION_RESOURCE))
            return f"{major}.{minor}.{patch}"
    return None
