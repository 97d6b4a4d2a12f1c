"""What a candidate must pass before it may race."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from ortdoctor.fixes.candidates import Candidate
from ortdoctor.fixes.fallbacks import Placements, placements, setbacks
from ortdoctor.fixes.proof.batching import batches_soundly
from ortdoctor.fixes.proof.prover import Prover
from ortdoctor.fixes.runner import Runner
from ortdoctor.runtime.client import WorkerError
from ortdoctor.runtime.inputs.workload import Workload
from ortdoctor.runtime.session import InMemory
from ortdoctor.schema.fix import Proof


@dataclass(frozen=True)
class Verdict:
    objection: str = ""
    """Why the candidate cannot be used; empty if it can."""
    proof: Proof | None = None
    quote: str = ""


def objection_to(proof: Proof, allow_unproven: bool) -> str:
    if proof.verdict == "inconclusive" and not allow_unproven:
        return f"{proof.method} `--allow-unproven` accepts the fix all the same."
    return proof.method if proof.verdict == "different" else ""


@dataclass
class Admission:
    runner: Runner
    base: InMemory
    prover: Prover
    workload: Workload
    providers: Sequence[str]
    allow_unproven: bool = False
    last_proof_s: float = 0.0
    _placed: dict[Candidate, Verdict] = field(default_factory=dict)
    _judged: dict[Candidate, Verdict] = field(default_factory=dict)

    def placement(self, candidate: Candidate) -> Verdict:
        """It must add no fallback and no copy."""
        if candidate not in self._placed:
            self.runner.progress.step("Predicting where the new nodes run")
            try:
                after = placements(self.runner.worker, candidate.source, self.providers)
                setback = setbacks(self._before, after)
                verdict = Verdict(setback and f"It {setback}. `--provider cpu` allows that.")
            except WorkerError as error:
                verdict = _failed(error)
            self._placed[candidate] = verdict
        return self._placed[candidate]

    def verdict(self, candidate: Candidate) -> Verdict:
        """Its placement, and then its proof."""
        if (placed := self.placement(candidate)).objection:
            return placed
        if candidate not in self._judged:
            self.runner.progress.step(f"Proving {', '.join(t.id for t in candidate.changes)}")
            began = time.monotonic()
            self._judged[candidate] = self._proven(candidate)
            self.last_proof_s = time.monotonic() - began
        return self._judged[candidate]

    @cached_property
    def _before(self) -> Placements:
        return placements(self.runner.worker, self.base, self.providers)

    def _proven(self, candidate: Candidate) -> Verdict:
        frees_batch = any(t.cures == "baked-in-dimension" for t in candidate.changes)
        try:
            proof = self.prover.prove(candidate.source)
            if frees_batch and not batches_soundly(self.runner, self.workload, candidate.source):
                return Verdict("A larger batch does not give what its parts give.")
        except WorkerError as error:
            return _failed(error)
        return Verdict(objection_to(proof, self.allow_unproven), proof)


def _failed(error: WorkerError) -> Verdict:
    return Verdict(f"The result fails during {error.failure.stage}.", quote=error.failure.message)
