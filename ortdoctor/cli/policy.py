"""Everything that a review does to a finished report, in order."""

from dataclasses import dataclass

from ortdoctor.report.gate import FailOn, fails, selected
from ortdoctor.report.privacy import scrub_text
from ortdoctor.report.stored import Baselines
from ortdoctor.schema.finding import NotChecked
from ortdoctor.schema.report import Report

FINDINGS, BAD_INPUT, INCOMPLETE = 1, 2, 3


@dataclass(frozen=True)
class Policy:
    select: frozenset[str]
    ignore: frozenset[str]
    fail_on: FailOn
    baselines: Baselines | None
    redact: bool

    def apply(self, report: Report, stem: str) -> Report:
        report = selected(report, self.select, self.ignore)
        if self.baselines and (earlier := self.baselines.by_stem.get(stem)):
            from ortdoctor.report.baseline import compared

            earlier = selected(earlier, self.select, self.ignore)
            report = compared(report, earlier, self.baselines.name)
        elif self.baselines:
            gap = NotChecked("Changes", "The baseline has no report for this model.")
            report.not_checked = [*report.not_checked, gap]
        if self.redact:
            from ortdoctor.report.redaction import redacted

            report = redacted(report)
        return report

    def shareable(self, problem: str) -> str:
        """An input's error, as it may stand in the index page or in SARIF."""
        return "The model could not be read." if self.redact else scrub_text(problem)

    def exit_status(self, report: Report) -> int:
        refused = report.kind == "fix" and report.fix and report.fix.status == "refused"
        if refused or fails(report, self.fail_on):
            return FINDINGS
        return 0 if report.complete else INCOMPLETE
