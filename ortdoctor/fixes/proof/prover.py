"""The proof that every fix must pass.

The outputs are compared first. Where they cannot tell, the tensors before them are, and then the
changed regions alone. Last, each If that no case turns is forced the other way.
"""

import dataclasses
import math
from collections.abc import Iterable, Sequence
from functools import cached_property

from msgspec.structs import replace

from ortdoctor.comparing.changes import changes
from ortdoctor.comparing.inner import tensors_before
from ortdoctor.comparing.metrics import (
    FLOAT32,
    Outputs,
    Tolerance,
    flat_outputs,
    largest_difference,
)
from ortdoctor.comparing.reference import Comparison, Reference
from ortdoctor.fixes.fix import Fix
from ortdoctor.fixes.proof.branches import Fork, changed_forks, forced, untaken_sides
from ortdoctor.fixes.proof.regional import compare_regions
from ortdoctor.model.randomness import is_random
from ortdoctor.model.skeleton import Skeleton
from ortdoctor.ort.process import WorkerError
from ortdoctor.schema.fix import Proof
from ortdoctor.words import counted, listed_names, quoted

_REGION_CASES = _FORCED_CASES = 3


class Prover:
    """Compares candidates with one original."""

    def __init__(self, original: Reference, tolerance: Tolerance = FLOAT32) -> None:
        self.original, self._tolerance = original, tolerance
        self._model, self._cases = original.variant.model, original.cases
        self._on_ort = dataclasses.replace(original.variant, by_evaluator=False)
        self._forced_provers: dict[Fork, Prover | None] = {}

    def prove(self, candidate: Skeleton, fixes: Iterable[Fix] = ()) -> Proof:
        """`fixes` made the candidate. Raises WorkerError if that fails to load or run."""
        if self.original.variant.by_evaluator:
            return self._against_evaluator(candidate)
        more_exact = next((fix.more_exact for fix in fixes if fix.more_exact), "")
        proof = self._on_cases(candidate, more_exact)
        if proof.verdict == "different":
            return proof
        return self._fault_in_untaken_branch(candidate, more_exact) or proof

    def _on_cases(self, candidate: Skeleton, more_exact: str) -> Proof:
        proof = self._by_outputs(candidate, self._on_ort.with_model(candidate).outputs(self._cases))
        if proof.verdict == "inconclusive":
            return self._by_regions(candidate, proof)
        is_near = (proof.difference or math.inf) <= self._tolerance.widest
        if proof.verdict == "different" and is_near and more_exact:
            regions = self._by_regions(candidate, replace(proof, method=more_exact))
            return regions if regions.verdict == "equal" else proof
        return proof

    def _against_evaluator(self, candidate: Skeleton) -> Proof:
        actual = self._on_ort.with_model(candidate).outputs(self._cases)
        proof = self._inconclusive("The reference evaluator draws other random numbers.")
        if not is_random(self._model):
            try:
                proof = self._by_outputs(candidate, actual)
            except WorkerError:
                proof = self._inconclusive(
                    "Neither ORT nor the reference evaluator runs the original."
                )
        if proof.verdict != "equal" and not changes(self._model, candidate).nodes:
            return Proof("equal", 0.0, 0.0, 0, "Every node and weight is as it was.")
        return proof

    def _by_outputs(self, candidate: Skeleton, actual: Sequence[Outputs]) -> Proof:
        found = self.original.compare(actual, self._tolerance)
        assert found
        difference, allowed = (
            x if math.isfinite(x) else None for x in (found.difference, found.allowed)
        )
        proof = Proof(found.verdict, difference, allowed, len(self._cases), self._method(found))
        if proof.verdict == "equal" and (flat := flat_outputs(self.original.outputs)):
            return self._by_inner_tensors(candidate, flat, proof)
        return proof

    def _method(self, found: Comparison) -> str:
        name = quoted(found.output)
        if found.verdict == "equal":
            against = (
                ", against onnx's reference evaluator" if self.original.variant.by_evaluator else ""
            )
            return f"Every output was compared on {counted(len(self._cases), 'case')}{against}."
        if found.verdict == "different":
            how = "its shape, type or NaNs" if found.difference == math.inf else "its values"
            return f"{name} changes {how}."
        if found.difference > found.allowed:
            return f"{name} differs by little more than rounding moves it."
        moved = found.sensitivity
        how = "changes shape" if moved == math.inf else f"moves by {moved:.1%}"
        return f"{name} {how} on a change of rounding, which could hide a fault."

    def _by_inner_tensors(self, candidate: Skeleton, flat: list[str], outer: Proof) -> Proof:
        before = tensors_before(flat, self._model.proto, candidate.proto)
        if not before:
            return outer
        silent, difference = list(before), 0.0
        if names := [name for tensors in before.values() for name in tensors]:
            expected = self.original.variant.inner_tensors(names, self._cases)
            actual = self._on_ort.with_model(candidate).inner_tensors(names, self._cases)
            difference, also_flat = (
                largest_difference(expected, actual),
                set(flat_outputs(expected)),
            )
            silent = [output for output in before if also_flat.issuperset(before[output])]
        if difference > self._tolerance.margin * self._tolerance.allowed:
            doubt = f"The tensors before {listed_names(before)} differ by {difference:.0e}."
            return replace(outer, verdict="inconclusive", method=doubt)
        if silent:
            doubt = f"The inputs hardly change {listed_names(silent)}, so a fault might not show."
            return replace(outer, verdict="inconclusive", method=doubt)
        method = f"{outer.method} So were inner tensors, since {listed_names(before)} saturates."
        return replace(outer, difference=max(difference, outer.difference or 0.0), method=method)

    def _by_regions(self, candidate: Skeleton, whole: Proof) -> Proof:
        cases, allowed = self._cases[:_REGION_CASES], self._tolerance.allowed
        regions = compare_regions(self._on_ort, candidate, cases)
        if regions is None or regions.difference > allowed:
            return replace(whole, method=f"{whole.method} The rewritten regions prove no more.")
        method = (
            f"{whole.method} So the changed nodes were run on the original's own tensors, and "
            f"{counted(regions.tensor_count, 'result')} compared."
            if regions.tensor_count
            else f"{whole.method} But every node computes what it did."
        )
        if whole.difference is not None and whole.difference <= allowed:
            difference = max(regions.difference, whole.difference)
            return replace(whole, verdict="equal", difference=difference, method=method)
        return Proof("equal", regions.difference, allowed, len(cases), method, regional=True)

    def _fault_in_untaken_branch(self, candidate: Skeleton, more_exact: str) -> Proof | None:
        for fork in changed_forks(self._model, candidate):
            if fork in self._untaken and (prover := self._forced_prover(fork)):
                proof = prover._on_cases(forced(candidate, fork, self._untaken[fork]), more_exact)
                if proof.verdict == "different":
                    return replace(proof, method=f"With an If forced the other way, {proof.method}")
        return None

    @cached_property
    def _untaken(self) -> dict[Fork, bool]:
        return untaken_sides(self.original)

    def _forced_prover(self, fork: Fork) -> "Prover | None":
        """None if the original fails that way, as it does where the If guards a shape."""
        if fork not in self._forced_provers:
            variant = self._on_ort.with_model(forced(self._model, fork, self._untaken[fork]))
            cases = self._cases[:_FORCED_CASES]
            try:
                prover = Prover(Reference(variant, cases, variant.outputs(cases)), self._tolerance)
            except WorkerError:
                prover = None
            self._forced_provers[fork] = prover
        return self._forced_provers[fork]

    def _inconclusive(self, method: str) -> Proof:
        return Proof("inconclusive", None, None, len(self._cases), method)


def chained(first: Proof, second: Proof) -> Proof:
    """What two proofs, of consecutive changes, say about both."""
    weaker = max(first, second, key=lambda proof: (proof.verdict != "equal", proof.regional))
    if weaker.verdict != "equal" or weaker.regional:
        return weaker
    return replace(first, difference=(first.difference or 0.0) + (second.difference or 0.0))


def objection_to(proof: Proof, allow_unproven: bool) -> str:
    if proof.verdict == "inconclusive" and not allow_unproven:
        return f"{proof.method} `--allow-unproven` accepts the fix all the same."
    return proof.method if proof.verdict == "different" else ""
