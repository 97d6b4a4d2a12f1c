"""How far outputs are apart over many samples, in the terms that their users think in."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import accumulate, groupby, pairwise
from typing import Any

import numpy as np

from ortdoctor.comparing.metrics import MASKED, Outputs, arrays_of
from ortdoctor.schema.measurement import UNBOUNDED
from ortdoctor.schema.outputs import MISSING, OutputError, PartError
from ortdoctor.words import shape_text

_SCORES = re.compile(r"logit|score|prob|class|softmax|pred", re.IGNORECASE)
_EMBEDDINGS = re.compile(r"embed|hidden|pool|feat|present|past|state|cache", re.IGNORECASE)
_MIN_CLASSES_FOR_TOP5 = 10
_MOST_SLICES = 2048
_MOST_PARTS = 4
_SCALE_GAP = 20
_NOISE = 1e-6
_FILLER, _HIGH_FILLER = -1e9, 1e30
_FLOAT16_FILLER = -65000


class Tally:
    """Takes one sample at a time, and keeps only sums."""

    def __init__(self) -> None:
        self._outputs: dict[str, _Sums] = defaultdict(_Sums)
        self.sample_count = 0

    def add(self, expected: Outputs, actual: Outputs, label: str = "") -> float:
        """Gives a figure by which to choose the worst sample."""
        self.sample_count += 1
        ranks = [self._outputs[n].add(n, expected[n], actual.get(n), label) for n in expected]
        return max(ranks, default=0.0)

    @property
    def errors(self) -> list[OutputError]:
        return [sums.record(name) for name, sums in self._outputs.items()]


def output_errors(expected: Iterable[Outputs], actual: Iterable[Outputs]) -> list[OutputError]:
    tally = Tally()
    for old, new in zip(expected, actual, strict=True):
        tally.add(old, new)
    return tally.errors


def worst_error(errors: Iterable[OutputError]) -> OutputError:
    return max(errors, key=lambda error: error.of_worst_part)


class _Sums:
    def __init__(self) -> None:
        self.apart = self.size = self.largest = 0.0
        self.is_float = True
        self.count, self.worst_rank = 0, 0.0
        self.worst = (0.0, "")
        self.mismatch = ""
        self.rows: dict[str, list[float]] = defaultdict(lambda: [0.0, 0])
        """By measure, its sum over the rows and their number."""
        self.slices: dict[tuple[int, int], np.ndarray] = {}
        """By axis and its length, the squared error, squared size and peak of each slice."""

    def add(self, name: str, expected: Any, actual: Any, label: str) -> float:
        apart = size = 0.0
        try:
            for old, new in _pairs(expected, actual):
                more = self._add_array(name, old, new)
                apart, size = apart + more[0], size + more[1]
            error = self._share(apart, size)
            # A sample is not the worst merely because its values are near zero.
            rank = self._share(apart, max(size, self.size / max(1, self.count)))
        except _Mismatch as mismatch:
            self.mismatch, error, rank = self.mismatch or str(mismatch), UNBOUNDED, UNBOUNDED
        self.apart, self.size, self.count = self.apart + apart, self.size + size, self.count + 1
        if rank > self.worst_rank:
            self.worst, self.worst_rank = (error, label), rank
        return rank

    def _add_array(self, name: str, old: np.ndarray, new: np.ndarray) -> tuple[float, float]:
        if old.dtype.kind != "f" and new.dtype.kind != "f":
            self.is_float = False
            return float(np.count_nonzero(old != new)), old.size
        old, new = old.astype(np.float64), new.astype(np.float64)
        hidden = _hidden_alike(old, new)
        if not (np.isfinite(old) & np.isfinite(new) | hidden).all():
            raise _Mismatch("A NaN or an infinity stands against another value.")
        if old.size and old.ndim:
            self._add_ranks(name, old, new)
        if hidden.any():
            old, new = np.where(hidden, 0, old), np.where(hidden, 0, new)
        with np.errstate(over="ignore"):
            gaps, squares = np.square(old - new), np.square(old)
        self.largest = max(self.largest, math.sqrt(gaps.max(initial=0)))
        if old.size and old.ndim > 1:
            self._add_cosines(name, old, new)
            if not _EMBEDDINGS.search(name):  # A few huge channels are usual there, and no part.
                self._add_slices(gaps, squares)
        return float(gaps.sum()), float(squares.sum())

    def _add_ranks(self, name: str, old: np.ndarray, new: np.ndarray) -> None:
        scores = bool(_SCORES.search(name))
        if not scores and (_EMBEDDINGS.search(name) or old.ndim > 3):
            return
        axis = 1 if old.ndim > 3 else -1  # A map of scores has its classes first.
        if old.shape[axis] < 2:
            return
        best = old.argmax(axis, keepdims=True)
        self._add_rows("top1", best == new.argmax(axis, keepdims=True))
        if old.shape[axis] >= _MIN_CLASSES_FOR_TOP5:
            at_least = new >= np.take_along_axis(new, best, axis)
            self._add_rows(
                "top5",
                (at_least.sum(axis, keepdims=True) <= 5)
                | (best == new.argmax(axis, keepdims=True)),
            )

    def _add_cosines(self, name: str, old: np.ndarray, new: np.ndarray) -> None:
        if _SCORES.search(name) or old.ndim > 3 or old.shape[-1] < 2:
            return
        with np.errstate(all="ignore"):
            lengths = np.linalg.norm(old, axis=-1)
            cosines = (old * new).sum(-1) / lengths / np.linalg.norm(new, axis=-1)
        self._add_rows("cosine", np.nan_to_num(cosines[lengths > 0], posinf=0, neginf=0))

    def _add_rows(self, measure: str, values: np.ndarray) -> None:
        self.rows[measure][0] += float(values.sum())
        self.rows[measure][1] += values.size

    def _add_slices(self, gaps: np.ndarray, squares: np.ndarray) -> None:
        for axis in {1, gaps.ndim - 1}:
            length = gaps.shape[axis]
            if 1 < length <= _MOST_SLICES:
                rest = tuple(other for other in range(gaps.ndim) if other != axis)
                sums = self.slices.setdefault((axis, length), np.zeros((3, length)))
                sums[:2] += gaps.sum(rest), squares.sum(rest)
                sums[2] = np.maximum(sums[2], np.sqrt(squares.max(rest)))

    def _share(self, apart: float, size: float) -> float:
        if not apart:
            return 0.0
        share = apart / size if size else math.inf
        share = math.sqrt(share) if self.is_float else share
        return share if share < UNBOUNDED else UNBOUNDED

    def _parts(self) -> list[PartError]:
        """The slices on either side of a wide gap in scale, such as boxes and scores."""
        for (axis, _), (apart, size, peaks) in self.slices.items():
            if (large := _above_a_gap(peaks)) is None:
                continue
            edges = [0, *accumulate(len(list(run)) for _, run in groupby(large))]
            groups = [np.arange(a, b) for a, b in pairwise(edges)]
            if is_scattered := len(groups) > _MOST_PARTS:
                groups = [np.flatnonzero(large), np.flatnonzero(~large)]
            return [
                PartError(
                    axis,
                    int(group[0]),
                    int(group[-1]) + 1,
                    self._share(float(apart[group].sum()), float(size[group].sum())),
                    group.tolist() if is_scattered else [],
                )
                for group in groups
                if peaks[group].max() > _NOISE * peaks.max()
            ]
        return []

    def record(self, name: str) -> OutputError:
        if self.mismatch:
            return OutputError(name, UNBOUNDED, worst_sample=self.worst[1], mismatch=self.mismatch)
        error, parts = self._share(self.apart, self.size), self._parts()
        means = {} if parts else {k: total / n for k, (total, n) in self.rows.items() if n}
        return OutputError(
            name,
            error,
            top1_agreement=means.get("top1"),
            top5_agreement=means.get("top5"),
            cosine=means.get("cosine"),
            exact=not self.is_float,
            largest_difference=min(self.largest, UNBOUNDED),
            worst_sample=self.worst[1],
            worst_error=self.worst[0],
            parts=parts,
        )


def _above_a_gap(peaks: np.ndarray) -> np.ndarray | None:
    """Which slices are far larger than the rest, where some of the rest could be scores."""
    levels = np.unique(np.maximum(peaks, 1))
    gaps = levels[1:] / levels[:-1]
    if levels[0] > 1 or not gaps.size or gaps.max() < _SCALE_GAP:
        return None
    return np.asarray(peaks > levels[gaps.argmax()])


class _Mismatch(Exception):
    """Two outputs cannot be compared element by element."""


def _pairs(expected: Any, actual: Any) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    if actual is None and expected is not None:
        raise _Mismatch(MISSING)
    if _keys(expected) != _keys(actual):
        raise _Mismatch("The maps have other keys.")
    olds, news = list(arrays_of(expected)), list(arrays_of(actual))
    if len(olds) != len(news):
        raise _Mismatch(f"A sequence of {len(olds):,} stands against one of {len(news):,}.")
    for old, new in zip(olds, news, strict=True):
        if old.shape != new.shape:
            shapes = f"{shape_text(old.shape)} stands against {shape_text(new.shape)}"
            raise _Mismatch(f"The shape {shapes}.")
        if (old.dtype.kind in "OUS") != (new.dtype.kind in "OUS"):
            raise _Mismatch("Text stands against numbers.")
        yield old, new


def _keys(output: Any) -> list[list[Any]]:
    items = output if isinstance(output, list) else [output]
    return [sorted(item) for item in items if isinstance(item, dict)]


def _hidden_alike(old: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Where both hold NaN, the same infinity, or a mask's filler, which would swamp the rest."""
    same = (old == new) & ((old >= _HIGH_FILLER) | (old <= -MASKED))
    low, high = np.minimum(old, new), np.maximum(old, new)
    fillers = (low <= _FILLER) & (high <= _FLOAT16_FILLER)
    return np.asarray(same | fillers | (np.isnan(old) & np.isnan(new)))
