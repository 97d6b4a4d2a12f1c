"""What happens when a free dimension changes: which sizes fail, and what a new one costs."""

from statistics import median

from ortdoctor.measure.bench import Bench
from ortdoctor.measure.buckets import suggest_buckets
from ortdoctor.measure.race import typical_ms
from ortdoctor.progress import Budget
from ortdoctor.runtime.client import WorkerError
from ortdoctor.runtime.inputs.workload import Case
from ortdoctor.runtime.session import Session
from ortdoctor.schema.measurement import RefusedSize, SessionConfig, ShapeStudy
from ortdoctor.schema.model import FreeDimension
from ortdoctor.schema.providers import provider_label

_PHASE_S = 0.15
_RUNS_PER_STUDY = 10
# Of dimensions that move equally many Convs, the one that varies most in practice comes first.
_ROLE_ORDER = ("length", "past", "width", "height", "depth", "batch")

OtherShape = tuple[FreeDimension, Case]


def find_other_shape(bench: Bench, budget: Budget) -> OtherShape | None:
    """Try another size of each free dimension, and return the most telling one that runs."""
    subject, dimensions = "Other input sizes", _varying(bench)
    cost_s = bench.cost_s("cpu", sessions=1, runs=1.5 * len(dimensions))
    if not dimensions or not bench.affords(subject, cost_s, budget):
        return None
    working = _from_scenarios(bench, dimensions)
    with bench.attempt(subject), bench.open() as session:
        for dimension in dimensions:
            if case := _other_size(bench, session, dimension):
                working.append((dimension, case))
    return next(iter(working), None)


def _varying(bench: Bench) -> list[FreeDimension]:
    """One dimension for each set of peers."""
    workload = bench.workload
    sizes = workload.sizes(workload.cases[0])
    dimensions = [d for d in workload.model.facts.free_dimensions if d.role in _ROLE_ORDER]
    dimensions.sort(key=lambda d: (d.role == "batch", -d.conv_count, _ROLE_ORDER.index(d.role)))
    firsts: dict[tuple[str, ...], FreeDimension] = {}
    for dimension in dimensions:
        firsts.setdefault(tuple(workload.peers(dimension, sizes)), dimension)
    return list(firsts.values())


def _from_scenarios(bench: Bench, dimensions: list[FreeDimension]) -> list[OtherShape]:
    workload = bench.workload
    first = workload.sizes(workload.cases[0])
    return [
        (dimension, case)
        for case, run in zip(workload.cases, bench.evidence.runs, strict=False)
        for dimension in dimensions
        if run.status == "ok" and workload.sizes(case)[dimension.label] != first[dimension.label]
    ]


def _other_size(bench: Bench, session: Session, dimension: FreeDimension) -> Case | None:
    """A model may merely need a multiple of something, so twice the size is tried as well."""
    workload, first = bench.workload, bench.workload.cases[0]
    sizes = workload.sizes(first)
    size = sizes[dimension.label]
    doubled = workload.resized(first, dict.fromkeys(workload.peers(dimension, sizes), 2 * size))
    refusal = ""
    for case in (workload.stepped(first, dimension, -2), doubled):
        if workload.sizes(case)[dimension.label] == size:
            continue
        try:
            session.run(workload.feeds(case))
        except WorkerError as error:
            if error.failure.kind != "error":
                raise
            refusal = error.failure.message
        else:
            return case
    if refusal:
        refused = RefusedSize(dimension.label, size, 2 * size, refusal)
        bench.evidence.measurements.refused_sizes.append(refused)
    return None


def study_shapes(bench: Bench, provider: str, other: OtherShape, budget: Budget) -> None:
    subject = f"Changing shapes on {provider_label(provider)}"
    cost_s = bench.cost_s(provider, sessions=1, runs=_RUNS_PER_STUDY)
    if not bench.affords(subject, cost_s, budget, provider):
        return
    (dimension, case), workload = other, bench.workload
    with bench.attempt(subject, provider), bench.open(SessionConfig(provider)) as session:
        old, new = bench.feeds, workload.feeds(case)
        seconds = min(_PHASE_S, budget.left / 10)
        session.run(old)
        study = ShapeStudy(
            provider,
            dimension.label,
            [workload.sizes(one)[dimension.label] for one in (workload.cases[0], case)],
            steady_ms=median(session.time(old, seconds=seconds)),
            new_shape_ms=session.run(new).ms,
            new_steady_ms=median(session.time(new, seconds=seconds)),
            return_ms=session.run(old).ms,
            alternating_ms=typical_ms(session.time(new, old, seconds=seconds, at_least=2), 2),
        )
        bench.evidence.measurements.shape_studies.append(study)
        if dimension.role not in ("batch", "past"):
            study.buckets = suggest_buckets(bench, session, dimension, case)
