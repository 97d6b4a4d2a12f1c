"""Everything that a review does to a finished report, in order."""

from dataclasses import dataclass
from pathlib import Path

from ortdoctor.errors import OrtDoctorError
from ortdoctor.review.baseline import compared
from ortdoctor.review.gate import FailOn, fails, selected
from ortdoctor.review.privacy import scrub_text
from ortdoctor.review.stored import load_reports
from ortdoctor.schema.finding import NotChecked
from ortdoctor.schema.report import Report

FINDINGS, BAD_INPUT, INCOMPLETE = 1, 2, 3


@dataclass(frozen=True)
class Baselines:
    """Earlier reports, by the stem of the file that each one's successor is written to."""

    name: str
    by_stem: dict[str, Report]


def load_baselines(path: Path, stems: list[str]) -> Baselines:
    """One report for all models, or a folder or JSON list that has one for each."""
    if path.is_dir():
        files = {
            stem: file
            for stem in stems
            for suffix in ("html", "json")
            if (file := path / f"{stem}.ortdoctor.{suffix}").is_file()
        }
        by_stem = {stem: report for stem, file in files.items() for report in load_reports(file)}
    elif len(reports := load_reports(path)) == 1:
        by_stem = dict.fromkeys(stems, reports[0])
    else:
        listed = {Path(report.model.name).stem: report for report in reports if report.model}
        if len(listed) < len(reports):
            raise OrtDoctorError(
                f"{path} has several reports for one name. Make a folder of them with "
                "`--json -o FOLDER`, and give that as the baseline."
            )
        by_stem = {stem: listed[stem] for stem in stems if stem in listed}
    if not by_stem:
        raise OrtDoctorError(
            f"{path} has no report for {stems[0]}. Name the baseline's file, or make one with "
            "`--json -o FOLDER`."
        )
    return Baselines(path.resolve().name, by_stem)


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
            earlier = selected(earlier, self.select, self.ignore)
            report = compared(report, earlier, self.baselines.name)
        elif self.baselines:
            gap = NotChecked("Changes", "The baseline has no report for this model.")
            report.not_checked = [*report.not_checked, gap]
        if self.redact:
            from ortdoctor.review.redaction import redacted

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
