"""Everything that a review does to a finished report, in order."""

from dataclasses import dataclass
from pathlib import Path

from ortdoctor.errors import OrtDoctorError
from ortdoctor.report.baseline import compared
from ortdoctor.report.gate import FailOn, fails, selected
from ortdoctor.report.privacy import scrub_text
from ortdoctor.report.stored import load_report, load_reports
from ortdoctor.schema.finding import NotChecked
from ortdoctor.schema.report import Report

FINDINGS, BAD_INPUT, INCOMPLETE = 1, 2, 3
_MAKE_FOLDER = "Make a folder of baselines with `--json -o FOLDER`."
_NAMELESS = (
    "holds redacted reports, which cannot be matched to models by name. "
    "Make the baseline without --redact, or name one model and its report."
)


@dataclass(frozen=True)
class Baselines:
    """Earlier reports, by the stem of the file that each one's successor is written to."""

    name: str
    by_stem: dict[str, Report]


def load_baselines(path: Path, inputs: dict[str, Path]) -> Baselines:
    """One report for all `inputs`, which are by stem, or a folder or list with one for each."""
    if path.is_dir():
        by_stem = _from_folder(path, inputs)
    elif isinstance(reports := load_reports(path), Report):
        by_stem = dict.fromkeys(inputs, reports)
    elif len(reports) == len(inputs) == 1:
        by_stem = dict.fromkeys(inputs, reports[0])
    else:  # Even in a list of one, a report does not excuse the findings of a model added since.
        if any(report.redacted for report in reports):
            raise OrtDoctorError(f"{path} {_NAMELESS}")
        by_stem = {Path(report.model.name).stem: report for report in reports if report.model}
        if len(by_stem) < len(reports):
            raise OrtDoctorError(f"{path} has several reports for one name. {_MAKE_FOLDER}")
    return Baselines(path.resolve().name, by_stem)


def _from_folder(folder: Path, inputs: dict[str, Path]) -> dict[str, Report]:
    files = {
        file.stem.removesuffix(".ortdoctor"): file
        for suffix in ("html", "json")
        for file in folder.glob(f"*.ortdoctor.{suffix}")
    }
    if not files:
        raise OrtDoctorError(f"{folder} holds no report. {_MAKE_FOLDER}")
    by_stem = {}
    for stem, source in inputs.items():
        # Beside its namesakes a model was stored with its folders' names, and may now be alone.
        parts = source.absolute().with_name(source.stem).parts
        spellings = [stem, *("-".join(parts[start:]) for start in range(1, len(parts) - 1))]
        if file := next((files[name] for name in spellings if name in files), None):
            by_stem[stem] = load_report(file)
    if not by_stem and all(name.startswith("redacted") for name in files):
        raise OrtDoctorError(f"{folder} {_NAMELESS}")
    return by_stem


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
