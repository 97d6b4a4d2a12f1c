"""What each ONNX Runtime release can load."""

import re
from dataclasses import dataclass

Release = tuple[int, int]


@dataclass(frozen=True)
class Limits:
    """The highest IR version and opsets that a release accepts."""

    ort_version: str
    ir_version: int
    opsets: dict[str, int]
    exact: bool = True


# The first release with each limit: IR, ai.onnx, ai.onnx.ml. From 1.15 they are read from the
# wheels' own refusals; before that, from ORT's compatibility page.
_LIMITS = {
    (1, 0): (6, 11, 2),
    (1, 3): (7, 12, 2),
    (1, 6): (7, 13, 2),
    (1, 8): (7, 14, 2),
    (1, 9): (8, 15, 2),
    (1, 11): (8, 16, 2),
    (1, 12): (8, 17, 3),
    (1, 14): (8, 18, 3),
    (1, 15): (9, 19, 3),
    (1, 17): (9, 20, 4),
    (1, 18): (10, 21, 5),
    (1, 21): (10, 22, 5),
    (1, 23): (11, 23, 5),
    (1, 24): (13, 25, 5),
    (1, 25): (13, 26, 5),
    (1, 32): (14, 28, 5),
}
OLDEST_RUNNABLE: Release = (1, 17)
NEWEST_KNOWN: Release = (1, 32)


def release_of(version: str) -> Release:
    """(1, 24) for "1.24.4", and (0, 0) for text that is no version."""
    found = re.match(r"(\d+)\.(\d+)", version)
    return (int(found[1]), int(found[2])) if found else (0, 0)


def numbers_of(version: str) -> list[int]:
    """For ordering, with the patch release too."""
    return [int(part) for part in re.findall(r"\d+", version)]


def release_text(release: Release) -> str:
    return f"{release[0]}.{release[1]}"


def known_limits(version: str) -> Limits:
    release = release_of(version)
    ir_version, opset, ml_opset = _LIMITS[max((r for r in _LIMITS if r <= release), default=(1, 0))]
    exact = OLDEST_RUNNABLE <= release <= NEWEST_KNOWN
    return Limits(version, ir_version, {"ai.onnx": opset, "ai.onnx.ml": ml_opset}, exact)


def first_release_loading(ir_version: int = 0, opset: int = 0, ml_opset: int = 0) -> str | None:
    for release, limits in _LIMITS.items():
        if ir_version <= limits[0] and opset <= limits[1] and ml_opset <= limits[2]:
            return release_text(release)
    return None
