"""Which findings count, and whether they stop a build."""

from collections.abc import Collection
from typing import Literal

from msgspec.structs import replace

from ortdoctor.schema.finding import SEVERITIES, NotChecked
from ortdoctor.schema.report import Report
from ortdoctor.words import counted, listed

FailOn = Literal["error", "warning", "never"]


def selected(report: Report, select: Collection[str], ignore: Collection[str]) -> Report:
    """The report without the findings that the user has turned off. It says that they were."""
    if select:  # What was asked for by name is shown, however small.
        shown = [replace(f, minor=f.minor and f.rule not in select) for f in report.findings]
        report = replace(report, findings=shown)
    off = [f for f in report.findings if f.rule in ignore or (select and f.rule not in select)]
    if not off:
        return report
    from ortdoctor.checks.plan import planned
    from ortdoctor.checks.verdict import verdict

    rules = list(dict.fromkeys(finding.rule for finding in off))
    gap = NotChecked(
        f"{counted(len(rules), 'rule')} turned off",
        f"`--select` or `--ignore` hides the findings of {listed(rules, 8)}.",
    )
    kept = [finding for finding in report.findings if finding.rule not in rules]
    report = replace(report, findings=kept, not_checked=[*report.not_checked, gap])
    report = planned(report) if report.plan else report
    hides_a_fault = any(finding.severity != "note" for finding in off)
    return replace(report, verdict=verdict(report, of_some_rules=hides_a_fault))


def fails(report: Report, fail_on: FailOn) -> bool:
    """Whether a finding is at or above the threshold, and not known from the baseline."""
    if fail_on == "never":
        return False
    failing = SEVERITIES[: SEVERITIES.index(fail_on) + 1]
    counting = (f for f in report.findings if f.gated and f.since_baseline != "known")
    return any(finding.severity in failing for finding in counting)
