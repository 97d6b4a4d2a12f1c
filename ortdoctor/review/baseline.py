"""Compares a report with an earlier one."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from msgspec.structs import replace

from ortdoctor.schema.baseline import BaselineComparison, Change, Effect
from ortdoctor.schema.finding import SEVERITIES, Finding, Severity
from ortdoctor.schema.measurement import Run
from ortdoctor.schema.model import TensorInfo
from ortdoctor.schema.providers import provider_label
from ortdoctor.schema.report import Report
from ortdoctor.schema.words import duration, quoted, size

# Two runs on different days are not a race, so only a large difference counts.
_LEAST_TIME_CHANGE = 0.15
_LEAST_SIZE_CHANGE = 0.01

_Key = tuple[str, str | None]


class _Standing(NamedTuple):
    """All that one rule found on one provider. Node names change with each export; this holds."""

    severity: Severity
    extent: int
    measured: bool

    def exceeds(self, other: "_Standing") -> bool:
        if self.severity == other.severity:
            return self.extent > other.extent
        return SEVERITIES.index(self.severity) < SEVERITIES.index(other.severity)

    def __str__(self) -> str:
        return f"{self.severity}, extent {self.extent:,}" if self.extent else self.severity


def compared(report: Report, baseline: Report, name: str) -> Report:
    """The report with a list of changes, and each finding marked as new, worse or known."""
    changes = [
        *_finding_changes(baseline, report),
        *_placement_changes(baseline, report),
        *_model_changes(baseline, report),
        *_time_changes(baseline, report),
    ]
    changes.sort(key=lambda change: ("worse", "better", "neutral").index(change.effect))
    findings = [replace(f, since_baseline=_status(f, baseline, report)) for f in report.findings]
    return replace(report, findings=findings, baseline=BaselineComparison(name, changes))


def _standings(report: Report, at_least: Severity | None = None) -> dict[_Key, _Standing]:
    groups: dict[_Key, list[Finding]] = {}
    for finding in report.findings:
        if not at_least or SEVERITIES.index(finding.severity) <= SEVERITIES.index(at_least):
            groups.setdefault((finding.rule, finding.provider), []).append(finding)
    standings = {}
    for key, group in groups.items():
        worst = min((finding.severity for finding in group), key=SEVERITIES.index)
        counted = [f for f in group if at_least or f.severity == worst]
        extent = sum(finding.extent or (len(counted) > 1) for finding in counted)
        standings[key] = _Standing(worst, extent, all(f.basis == "measured" for f in group))
    return standings


def _status(finding: Finding, old: Report, new: Report) -> Literal["new", "worse", "known"]:
    key = (finding.rule, finding.provider)
    if key not in _standings(old):
        return "new"
    # A note that grows must not make a warning of the same rule fail the gate.
    before = _standings(old, finding.severity).get(key)
    worse = before is None or _standings(new, finding.severity)[key].extent > before.extent
    return "worse" if worse else "known"


def _finding_changes(old: Report, new: Report) -> Iterator[Change]:
    was, now = _standings(old), _standings(new)
    for key in now | was:
        rule, provider = key
        subject = f"`{rule}`" + (f" on {provider_label(provider)}" if provider else "")
        before, after = was.get(key), now.get(key)
        if before and after and str(before) != str(after):
            effect: Effect = "worse" if after.exceeds(before) else "better"
            yield Change(subject, str(before), str(after), effect)
        elif after and not before:
            yield Change(subject, "none", str(after), "worse")
        elif before and not after:
            if _was_checked(new, provider, before.measured):
                yield Change(subject, str(before), "none", "better")
            else:
                yield Change(subject, str(before), "not checked", "neutral")


def _was_checked(report: Report, provider: str | None, measured: bool) -> bool:
    if measured:
        return any(r.status == "ok" and provider in (None, r.provider) for r in report.runs)
    return provider in (None, "cpu", *report.placement)


def _placement_changes(old: Report, new: Report) -> Iterator[Change]:
    for provider, after in new.placement.items():
        if before := old.placement.get(provider):
            for what, was, now in (
                ("CPU nodes", before.reason_counts.total(), after.reason_counts.total()),
                ("Copies", before.memcpy_count, after.memcpy_count),
            ):
                if was != now:
                    subject = f"{what} on {provider_label(provider)}"
                    yield Change(subject, f"{was:,}", f"{now:,}", _effect(was, now))


def _model_changes(old: Report, new: Report) -> Iterator[Change]:
    if old.ort_version != new.ort_version:
        versions = [report.ort_version or "none" for report in (old, new)]
        yield Change("ONNX Runtime", versions[0], versions[1], "neutral")
    before, after = old.model, new.model
    if not before or not after:
        return
    named = old.redacted == new.redacted
    for field, earlier, later in (
        ("inputs", before.inputs, after.inputs),
        ("outputs", before.outputs, after.outputs),
    ):
        cut = field in old.left_out or field in new.left_out
        listed = min(len(earlier), len(later)) if cut else None
        yield from _tensor_changes(field[:-1].title(), earlier[:listed], later[:listed], named)
    if abs(after.file_bytes - before.file_bytes) > _LEAST_SIZE_CHANGE * before.file_bytes:
        effect = _effect(before.file_bytes, after.file_bytes)
        yield Change("Size", size(before.file_bytes), size(after.file_bytes), effect)
    for subject, was, now in (
        ("Nodes", before.node_count, after.node_count),
        ("Opset", before.opsets.get("ai.onnx", 0), after.opsets.get("ai.onnx", 0)),
    ):
        if was != now:
            yield Change(subject, f"{was:,}", f"{now:,}", "neutral")


def _tensor_changes(
    kind: str, old: Sequence[TensorInfo], new: Sequence[TensorInfo], named: bool
) -> Iterator[Change]:
    """By name, or by position where one side has lost its names to --redact."""
    was, now = (
        {quoted(t.name) if named else str(i): _signature(t, named) for i, t in enumerate(tensors)}
        for tensors in (old, new)
    )
    for name in was | now:
        if was.get(name) != now.get(name):
            yield Change(f"{kind} {name}", was.get(name, "none"), now.get(name, "none"), "neutral")


def _signature(tensor: TensorInfo, named: bool) -> str:
    if tensor.shape is None:
        return tensor.dtype
    axes = (
        str(axis) if isinstance(axis, int) else quoted(axis) if axis and named else "?"
        for axis in tensor.shape
    )
    return f"{tensor.dtype} [{', '.join(axes)}]"


def _time_changes(old: Report, new: Report) -> Iterator[Change]:
    earlier, later = _timed(old), _timed(new)
    if not earlier or not later:
        return
    if not _machine(old) or _machine(old) != _machine(new):
        yield Change("Time", "another machine", "not compared", "neutral")
        return
    if not earlier.keys() & later.keys():
        yield Change("Time", "other input shapes", "not compared", "neutral")
    for key, after in later.items():
        if (before := earlier.get(key)) and (was := before.median_ms) and (now := after.median_ms):
            noise = max(_LEAST_TIME_CHANGE, (before.spread or 0) + (after.spread or 0))
            clear = max(was, now) > min(was, now) * (1 + noise)
            yield Change(
                f"Time of a run on {provider_label(after.provider)}",
                duration(was),
                duration(now) + ("" if clear else ", within the noise"),
                _effect(was, now) if clear else "neutral",
            )


def _timed(report: Report) -> dict[tuple[str, str], Run]:
    runs = [run for run in report.runs if run.status == "ok" and not run.software_device]
    return {(run.provider, str(list(run.shapes.values()))): run for run in runs}


def _machine(report: Report) -> tuple[object, ...] | None:
    """Reports hold no host name, so equal hardware stands for the same machine."""
    if not (found := report.environment):
        return None
    return found.system, found.cpu, found.logical_cores, found.usable_cores, found.memory_bytes


def _effect(before: float, after: float) -> Effect:
    return "worse" if after > before else "better"
