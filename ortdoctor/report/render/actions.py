"""The few things most worth doing, in order."""

from dataclasses import dataclass, replace

from ortdoctor.report.render.phrases import outcome
from ortdoctor.schema.finding import Finding, Remedy
from ortdoctor.schema.report import Report
from ortdoctor.words import continued, listed

TOP = 3
_ALL_FIXES = "faster-rewrite"
"""The rule that states what the proven fixes gain together."""


@dataclass(frozen=True)
class Action:
    title: str
    cause: str
    basis: str
    remedy: Remedy
    finding: Finding | None = None
    """None for the fixes that were proven together."""


def result_of(remedy: Remedy) -> str:
    return outcome(remedy.speedup, remedy.outputs)


def top_actions(report: Report) -> list[Action]:
    """Errors first, then measured gains from the largest, then the other warnings."""
    actions = [
        Action(finding.title or finding.rule, finding.message, finding.basis, remedy, finding)
        for finding in report.findings
        if (remedy := finding.remedy or Remedy("")).speedup or finding.severity != "note"
    ]
    stated = next((a for a in actions if a.finding and a.finding.rule == _ALL_FIXES), None)
    if proven := stated or proven_fixes(report):
        kept = _kept_fixes(report)
        cured = [a for a in actions if a.remedy.fix in kept and not _is_error(a)]
        cause = " ".join([*(action.cause for action in cured[:1]), proven.cause])
        actions = [*(a for a in actions if a not in (*cured, stated)), replace(proven, cause=cause)]
    actions.sort(key=lambda action: (not _is_error(action), -_ratio(action)))
    # One rule often fires for each provider with the same cure, which is then one action.
    distinct: dict[object, Action] = {}
    for action in actions:
        distinct.setdefault((action.title, tuple(action.remedy.command)), action)
    return list(distinct.values())[:TOP]


def proven_fixes(report: Report) -> Action | None:
    """What `fix` would write, if that is faster or cures more than a note."""
    fix, kept = report.fix, _kept_fixes(report)
    if not fix or fix.status != "available" or any(f.rule == _ALL_FIXES for f in report.findings):
        return None
    cures = any(f.remedy and f.remedy.fix in kept for f in report.findings if f.severity != "note")
    if not cures and not (fix.speedup and fix.speedup.verdict == "faster"):
        return None
    titles = [continued(title) for title in kept.values()]
    outputs = fix.proof.summary if fix.proof else ""
    remedy = Remedy("", command=fix.command, speedup=fix.speedup, outputs=outputs)
    cause = f"Tried and kept: {listed(titles, 3)}."
    return Action("Apply the proven fixes", cause, "measured", remedy)


def _kept_fixes(report: Report) -> dict[str, str]:
    steps = report.fix.steps if report.fix else []
    return {step.fix: step.title for step in steps if step.status == "kept"}


def _is_error(action: Action) -> bool:
    return action.finding is not None and action.finding.severity == "error"


def _ratio(action: Action) -> float:
    speedup = action.remedy.speedup
    return speedup.ratio if speedup and speedup.verdict == "faster" else 0.0
