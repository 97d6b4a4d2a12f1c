"""Sets up the search for rewrites, which `fix` and the main report share."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from ortdoctor.fixes.candidates import Builder, Candidate
from ortdoctor.fixes.fallbacks import Placements, placements, runs_everywhere, setbacks
from ortdoctor.fixes.proof.batching import batches_soundly
from ortdoctor.fixes.proof.cases import Cases
from ortdoctor.fixes.proof.prover import Prover
from ortdoctor.fixes.runner import Runner
from ortdoctor.fixes.search import Examined, Search
from ortdoctor.fixes.transform import Target
from ortdoctor.runtime.client import WorkerError
from ortdoctor.runtime.inputs.workload import Workload
from ortdoctor.runtime.session import InMemory
from ortdoctor.schema.evidence import Evidence
from ortdoctor.schema.fix import Proof
from ortdoctor.schema.releases import release_of


def target_of(runner: Runner, workload: Workload, providers: Sequence[str]) -> Target:
    version = runner.worker.limits.ort_version
    return Target(
        release_of(version),
        lambda op_type: runs_everywhere(op_type, providers, version),
        workload.shapes(workload.cases[0]),
    )


def objection_to(proof: Proof, allow_unproven: bool) -> str:
    if proof.verdict == "inconclusive" and not allow_unproven:
        return f"{proof.method} `--allow-unproven` accepts the fix all the same."
    return proof.method if proof.verdict == "different" else ""


@dataclass
class Rewriting:
    runner: Runner
    base: InMemory
    workload: Workload
    evidence: Evidence
    cases: Cases
    prover: Prover
    """Against `base`."""
    allow_unproven: bool = False

    def search(self) -> Search:
        target = target_of(self.runner, self.workload, self.evidence.providers)
        profiles = (p for p in self.evidence.measurements.profiles if p.provider == "cpu")
        shares = {cost.op_type: cost.share for profile in profiles for cost in profile.operators}
        scenarios = self.cases.feeds[: len(self.workload.cases)]
        builder = Builder(self.runner, self.base, target)
        return Search(self.runner, self.base, builder, self._examine, scenarios, shares)

    @cached_property
    def _before(self) -> Placements:
        return placements(self.runner.worker, self.base, self.evidence.providers)

    def _examine(self, candidate: Candidate) -> Examined:
        try:
            after = placements(self.runner.worker, candidate.source, self.evidence.providers)
            if setback := setbacks(self._before, after):
                return Examined(None, f"It {setback}. `--provider cpu` allows that.")
            proof = self.prover.prove(candidate.source)
            frees_batch = any(t.cures == "baked-in-dimension" for t in candidate.changes)
            if frees_batch and not batches_soundly(self.runner, self.workload, candidate.source):
                return Examined(None, "A larger batch does not give what its parts give.")
        except WorkerError as error:
            failure = error.failure
            return Examined(None, f"The result fails during {failure.stage}.", failure.message)
        return Examined(proof, objection_to(proof, self.allow_unproven))


def proof_warnings(proof: Proof | None) -> list[str]:
    if proof and (proof.regional or proof.verdict == "inconclusive"):
        return [f"The outputs themselves are not proven equal. {proof.method}"]
    return []


def cautions(candidate: Candidate) -> list[str]:
    return [f"`{t.id}` {t.caution}." for t in candidate.changes if t.caution]
