"""Sets up the search for rewrites, which `fix` and the main report share."""

from dataclasses import replace

from ortdoctor.fixes.admission import Admission
from ortdoctor.fixes.candidates import Builder
from ortdoctor.fixes.fallbacks import runs_everywhere
from ortdoctor.fixes.proof.cases import Cases
from ortdoctor.fixes.proof.prover import Prover
from ortdoctor.fixes.rewrites.catalog import REWRITES
from ortdoctor.fixes.runner import Runner
from ortdoctor.fixes.search import Search
from ortdoctor.fixes.transform import Target, Transform
from ortdoctor.measure.bench import Bench
from ortdoctor.model.weights import NOTABLE_DENORMALS, multiplied_denormals
from ortdoctor.schema.model import Model
from ortdoctor.schema.releases import release_of


def rewrites_for(model: Model) -> list[Transform]:
    """A few stray subnormal weights are no finding, so flushing those has to win its race."""
    stray = multiplied_denormals(model)[0] < NOTABLE_DENORMALS
    return [
        replace(t, cures=None) if stray and t.cures == "denormal-weights" else t for t in REWRITES
    ]


def target_of(bench: Bench) -> Target:
    version, providers = bench.worker.limits.ort_version, bench.evidence.providers
    return Target(
        release_of(version),
        lambda op_type: runs_everywhere(op_type, providers, version),
        bench.workload.shapes(bench.workload.cases[0]),
    )


def prepare_search(
    bench: Bench, runner: Runner, prover: Prover, cases: Cases, *, allow_unproven: bool = False
) -> Search:
    """For rewrites of the prover's original."""
    base, evidence, workload = prover.original, bench.evidence, bench.workload
    profiles = (profile for profile in evidence.measurements.profiles if profile.provider == "cpu")
    return Search(
        runner,
        Builder(runner, base, target_of(bench)),
        Admission(runner, base, prover, workload, evidence.providers, allow_unproven),
        cases.feeds[: len(workload.cases)],
        {cost.op_type: cost.share for profile in profiles for cost in profile.operators},
    )
