"""Writes files so that a kill or a full disk never leaves half of one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ortdoctor.errors import OrtDoctorError


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Yield a temporary path beside `target`, which takes its place if the block ends well."""
    partial = target.with_name(f".{target.name}.{os.getpid()}.partial")
    try:
        yield partial
        partial.replace(target)
    except OSError as error:
        raise OrtDoctorError(
            f"Cannot write {target}: {error.strerror or error}. Choose another place with -o."
        ) from error
    finally:
        with suppress(OSError):
            partial.unlink()


def write_text(target: Path, text: str) -> None:
    with replacing(target) as partial:
        partial.write_text(text, encoding="utf-8", newline="\n")
