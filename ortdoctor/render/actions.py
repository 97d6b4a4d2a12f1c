"""The few things most worth doing, in order."""

from dataclasses import dataclass

from ortdoctor.render.phrases import outcome
from ortdoctor.schema.finding import Finding, Remedy
from ortdoctor.schema.report import Report
from ortdoctor.schema.words import listed

TOP = 3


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
    if proven := proven_fixes(report):
        kept = (
            {step.fix for step in report.fix.steps if step.status == "kept"} if report.fix else ()
        )
        actions = [a for a in actions if _is_error(a) or a.remedy.fix not in kept]
        actions.append(proven)
    actions.sort(key=lambda action: (not _is_error(action), -_ratio(action)))
    # One rule often fires for each provider with the same cure, which is then one action.
    distinct: dict[object, Action] = {}
    for action in actions:
        distinct.setdefault((action.title, tuple(action.remedy.command)), action)
    return list(distinct.values())[:TOP]


def proven_fixes(report: Report) -> Action | None:
    fix = report.fix
    if not fix or fix.status != "available":
        return None
    titles = [
        step.title[:1].lower() + step.title[1:] for step in fix.steps if step.status == "kept"
    ]
    outputs = fix.proof.summary if fix.proof else ""
    remedy = Remedy("", command=fix.command, speedup=fix.speedup, outputs=outputs)
    cause = f"Tried on this model and kept: {listed(titles, 3)}."
    return Action("Apply the proven fixes", cause, "measured", remedy)


def _is_error(action: Action) -> bool:
    return action.finding is not None and action.finding.severity == "error"


def _ratio(action: Action) -> float:
    speedup = action.remedy.speedup
    return speedup.ratio if speedup and speedup.verdict == "faster" else 0.0
