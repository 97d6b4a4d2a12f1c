"""The one sentence with which a report opens."""

import re

from ortdoctor.providers.registry import provider_label
from ortdoctor.schema.finding import Finding
from ortdoctor.schema.fix import FixOutcome
from ortdoctor.schema.report import Report
from ortdoctor.words import QUOTED, duration, listed


def verdict(report: Report) -> str:
    if report.kind == "fix" and report.fix:
        return _of_fix(report.fix)
    notable = (f for f in report.findings if f.severity != "note" or f.rule == "run-failed")
    if worst := next(notable, None):
        return _first_sentence(worst)
    if report.kind == "env":
        return _of_environment(report)
    if report.kind == "triage":
        read = report.placement or report.measurements.profiles
        rest = "nothing that costs real time" if read else "hold neither placement nor times"
        return f"These files show no known error, and {rest}."
    return _of_healthy_model(report)


def _first_sentence(finding: Finding) -> str:
    """A rule's first sentence says the main thing. A full stop inside a name does not end it."""
    found = re.match(rf"(?:{QUOTED}|.)*?\.(?= [A-Z0-9]|$)", finding.message)
    return found[0] if found else finding.message


def _of_fix(fix: FixOutcome) -> str:
    if fix.status == "refused":
        step = next((step for step in fix.steps if step.status == "refused"), None)
        return f"No model was written. {step.reason}" if step else "No model was written."
    if fix.status == "no-gain":
        return "No fix made this model faster beyond noise: keep the original."
    outputs = f", with {fix.proof.summary}" if fix.proof else ""
    if fix.speedup is None:
        return f"The fixed model was written{outputs}."
    speed = {
        "faster": f"{fix.speedup.ratio:.2f}x faster",
        "slower": f"{1 / fix.speedup.ratio:.2f}x slower",
        "same": "as fast as the original",
    }[fix.speedup.verdict]
    return f"The fixed model is {speed} on this CPU{outputs}{_copies_saved(fix)}."


def _copies_saved(fix: FixOutcome) -> str:
    after = fix.after.memcpy_counts if fix.after else {}
    saved = [
        f"from {count:,} to {after[provider]:,} on {provider_label(provider)}"
        for provider, count in fix.before.memcpy_counts.items()
        if after.get(provider, count) < count
    ]
    return f"; its copies go {listed(saved)}" if saved else ""


def _of_environment(report: Report) -> str:
    environment = report.environment
    if not environment or not environment.runtime:
        return "There is no ONNX Runtime to examine."
    working = {"cpu": True} | {status.provider: status.starts for status in environment.providers}
    labels = listed([provider_label(name) for name, starts in working.items() if starts])
    return f"ONNX Runtime {environment.runtime.ort_version} works here on {labels}."


def _of_healthy_model(report: Report) -> str:
    if not report.complete:
        return "The model could not be measured in full, and what was checked shows no fault."
    fits = [
        provider_label(name)
        for name, placement in report.placement.items()
        if name != "cpu" and set(placement.reason_counts) <= {"shape-arithmetic"}
    ]
    gpus = f"its work stays on the GPU with {listed(fits)}" if fits else ""
    gains = (f.remedy.speedup for f in report.findings if f.remedy and f.remedy.outputs)
    if ratios := [gain.ratio for gain in gains if gain]:
        return f"No fault found, and a proven fix makes it {max(ratios):.2f}x faster on this CPU."
    median = report.runs[0].median_ms if report.runs else None
    if median is not None:
        timed = f"No fault found: a run takes {duration(median)} on this CPU"
        return f"{timed}, and {gpus}." if gpus else f"{timed}."
    shown = f"No fault shows in the file: {gpus}" if gpus else "No fault shows in the file"
    return f"{shown}. Its speed was not measured."
