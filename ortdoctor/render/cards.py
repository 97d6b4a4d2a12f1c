"""One card per provider: what is known of the model there, and on what basis."""

from dataclasses import dataclass, field

from ortdoctor.render.phrases import SOFTWARE_DEVICE, failure_text, gain
from ortdoctor.schema.measurement import Run
from ortdoctor.schema.placement import Placement
from ortdoctor.schema.providers import provider_label
from ortdoctor.schema.report import Report
from ortdoctor.schema.words import duration


@dataclass(frozen=True)
class Figure:
    value: str
    caption: str


@dataclass
class Card:
    label: str
    release: str
    basis: str = "not checked"
    figures: list[Figure] = field(default_factory=list)
    problem: str = ""
    remarks: list[str] = field(default_factory=list)

    @property
    def summary(self) -> str:
        figures = ", ".join(f"{figure.value} {figure.caption}" for figure in self.figures)
        parts = filter(None, [self.problem, figures, *self.remarks])
        return " ".join(f"{part.rstrip('.')}." for part in parts)


def provider_cards(report: Report) -> list[Card]:
    if report.kind == "env":
        return []
    timed = [run.provider for run in report.runs if run.status != "skipped"]
    profiled = [profile.provider for profile in report.measurements.profiles]
    providers = dict.fromkeys([*report.providers, *timed, *report.placement, *profiled])
    return [_card(report, key) for key in sorted(providers, key=lambda key: key != "cpu")]


def _card(report: Report, provider: str) -> Card:
    card = Card(provider_label(provider), report.ort_version or "")
    run = next((run for run in report.runs if run.provider == provider), None)
    profile = next((p for p in report.measurements.profiles if p.provider == provider), None)
    placement = report.placement.get(provider)
    if run and run.status != "skipped":
        _add_run(card, run, with_phases=placement is None)
    elif profile and profile.run_count:
        card.basis = "measured"
        card.figures.append(Figure(duration(profile.run_ms), "a profiled run"))
    if placement:
        _add_placement(card, placement)
    if card.basis == "not checked":
        gaps = [gap.reason for gap in report.not_checked if gap.provider == provider]
        card.remarks.append(next(iter(gaps), run.note if run and run.note else "Not timed."))
    return card


def _add_run(card: Card, run: Run, *, with_phases: bool) -> None:
    card.basis = "measured"
    if run.status == "failed":
        card.problem = failure_text(run.failure) if run.failure else run.note or "Fails"
        return
    times = [(run.median_ms, "a run"), (run.first_run_ms, "first run"), (run.load_ms, "to load")]
    for ms, caption in times if with_phases else times[:1]:
        if ms is not None:
            card.figures.append(Figure(duration(ms), caption))
    if run.versus_cpu:
        card.remarks.append(f"Against the CPU: {gain(run.versus_cpu)}.")
    if run.software_device:
        card.remarks.append(SOFTWARE_DEVICE)


def _add_placement(card: Card, placement: Placement) -> None:
    if card.basis == "not checked":
        card.basis = placement.basis
    elif card.basis != placement.basis:
        card.remarks.append(f"Nodes and copies are {placement.basis}.")
    card.release = placement.ort_version
    reasons = placement.reason_counts
    nodes, copies = reasons.total(), placement.memcpy_count
    card.figures += [
        Figure(f"{nodes:,}", f"{'node' if nodes == 1 else 'nodes'} on the CPU"),
        Figure(f"{copies:,}", "copy" if copies == 1 else "copies"),
    ]
    if arithmetic := reasons["shape-arithmetic"]:
        others = nodes - arithmetic
        card.remarks.append(
            f"{others:,} fall{'s' * (others == 1)} back; the rest is shape arithmetic."
            if others
            else "Only shape arithmetic stays on the CPU."
        )
    if not placement.exact:
        card.remarks.append(f"Approximate for ORT {placement.ort_version}.")
