"""The steps of `ortdoctor triage`, in order."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ortdoctor.measure.hotspots import summarize
from ortdoctor.measure.shape_changes import shape_change_cost
from ortdoctor.progress import Progress
from ortdoctor.runtime.locate import check_release
from ortdoctor.runtime.logs.reading import read_sessions
from ortdoctor.runtime.logs.record import SessionRecord
from ortdoctor.schema.evidence import Evidence
from ortdoctor.schema.finding import NotChecked
from ortdoctor.schema.log import LoggedSession
from ortdoctor.schema.options import Options
from ortdoctor.schema.releases import known_limits
from ortdoctor.schema.report import Report
from ortdoctor.schema.words import quoted
from ortdoctor.workflows.gather import examine
from ortdoctor.workflows.logged_placement import add_placements
from ortdoctor.workflows.reporting import build_report


def triage(
    files: Sequence[Path], model: Path | None, options: Options, progress: Progress
) -> Report:
    """One report on all the files. Nothing is run: the model is only read and optimized."""
    check_release(options.runtime.ort)
    sessions: list[tuple[str, SessionRecord]] = []
    for file in files:
        progress.step(f"Reading {file.name}")
        sessions += [(file.name, record) for record in read_sessions(file)]
    records = [record for _, record in sessions]
    version = options.runtime.ort or next((r.ort_version for r in records if r.ort_version), None)

    if model:
        evidence = _evidence_of_model(model, records, version, options, progress)
    else:
        evidence = Evidence(options, known_limits(version) if version else None)
    for name, record in sessions:
        _add_session(evidence, name, record)
    add_placements(evidence, records, version)
    _add_gaps(evidence, records)

    names = [file.name for file in files] + (["--model", model.name] if model else [])
    return build_report(evidence, "triage", ["ortdoctor", "triage", *names, *options.flags()])


def _evidence_of_model(
    model: Path,
    records: list[SessionRecord],
    version: str | None,
    options: Options,
    progress: Progress,
) -> Evidence:
    """As for `--static`, with the release and the providers that the files name."""
    named = [record.device for record in records]
    named += [message.values.get("provider") for record in records for message in record.messages]
    providers = options.providers or tuple(dict.fromkeys(filter(None, named))) or ("cpu",)
    runtime = options.runtime if options.runtime.python else replace(options.runtime, ort=version)
    with examine(model, Options(runtime, providers=providers, static=True), progress) as found:
        found.evidence.environment = None  # This machine is not the one that wrote the files.
        if version is None and runtime.python is None:
            reason = "The files do not name theirs. Give it with `--ort` to judge the model for it."
            found.evidence.not_checked.append(NotChecked("The ORT release", reason))
        return found.evidence


def _add_session(evidence: Evidence, file: str, record: SessionRecord) -> None:
    session = LoggedSession(
        file,
        record.source,
        record.ort_version,
        providers=list(dict.fromkeys(filter(None, [record.device, *record.node_counts]))),
        cpu_node_count=record.node_counts.get("cpu", 0) if record.node_counts else None,
        memcpy_count=record.memcpy_count,
        messages=record.messages,
    )
    evidence.logs.append(session)
    if record.trace is None:
        return
    session.new_shape_ms, session.same_shape_ms = shape_change_cost(record.trace) or (None, None)
    graph = evidence.model.graph if evidence.model else None
    profile = summarize(record.trace, graph)
    profile.file = file
    evidence.measurements.profiles.append(profile)
    if record.trace.truncated:
        reason = "The profile was cut off, by a crash or by ORT's limit of a million events."
        evidence.not_checked.append(NotChecked(f"The rest of {quoted(file)}", reason))


def _add_gaps(evidence: Evidence, records: list[SessionRecord]) -> None:
    run_counts = [len(record.trace.runs) for record in records if record.trace]
    if not run_counts:
        gap = NotChecked("Where the time goes", "That needs a profile, and a log holds no times.")
        evidence.not_checked.append(gap)
    elif max(run_counts) < 2:
        reason = "No profile holds a second run, so every time here includes start-up costs."
        evidence.not_checked.append(NotChecked("First-run cost and steady speed", reason))
