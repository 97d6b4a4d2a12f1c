"""The proof that every fix must pass.

The outputs are compared first. Where they cannot tell, the tensors before them are, and then the
changed regions alone. Then come the hard cases, and last the branches that no case takes.
"""

import dataclasses
import math
from collections.abc import Collection, Sequence
from functools import cached_property
from itertools import islice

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
from ortdoctor.fixes.proof.branches import Route, changed_routes, forced, taken_routes
from ortdoctor.fixes.proof.hard_cases import Fault, HardCases
from ortdoctor.fixes.proof.hard_inputs import size_ranges
from ortdoctor.fixes.proof.regional import compare_regions
from ortdoctor.model.dimensions import free_dimensions
from ortdoctor.model.randomness import is_random
from ortdoctor.model.skeleton import Skeleton
from ortdoctor.ort.process import WorkerError
from ortdoctor.schema.fix import Proof
from ortdoctor.words import continued, counted, listed_names, quoted

_REGION_CASES = _FORCED_CASES = 3
_MOST_ROUTES = 32
_FORCED_TIMEOUT_S = 20
"""A forced If can keep a Loop from ending."""


class Prover:
    """Compares candidates with one original."""

    def __init__(
        self,
        original: Reference,
        tolerance: Tolerance = FLOAT32,
        hard: HardCases | None = None,
        on_other_releases: Sequence["Prover"] = (),
    ) -> None:
        self.original, self._tolerance = original, tolerance
        self.hard, self._on_other_releases = hard or HardCases(original.variant), on_other_releases
        self._model, self._cases = original.variant.model, original.cases
        self._on_ort = dataclasses.replace(original.variant, by_evaluator=False)
        self._forced_provers: dict[Route, Prover | None] = {}

    def against(self, model: Skeleton) -> "Prover":
        """The same cases and releases, with a model that has passed as the original."""
        variant = self._on_ort.with_model(model)
        others = [other.against(model) for other in self._on_other_releases]
        return Prover(Reference(variant, self._cases), FLOAT32, self.hard.on(variant), others)

    def prove(self, candidate: Skeleton, fixes: Collection[Fix] = ()) -> Proof:
        """`fixes` made the candidate. Raises WorkerError if that fails to load or run."""
        proof = self._on_this_release(candidate, fixes)
        for other in self._on_other_releases if proof.verdict != "different" else ():
            release = other.original.variant.worker.info.ort_version
            try:
                found = other._on_this_release(candidate, fixes)
            except WorkerError as error:
                failed = f"The result fails during {error.failure.stage}."
                found = Proof("different", None, None, 0, failed, ort_versions=[release])
            versions = proof.ort_versions + found.ort_versions
            if _weakness(found) > _weakness(proof):
                proof = replace(found, method=f"On ORT {release}, {continued(found.method)}")
            elif proof.difference is not None and proof.regional == found.regional:
                proof = replace(proof, difference=max(proof.difference, found.difference or 0))
            proof = replace(proof, ort_versions=versions)
        return proof

    def _on_this_release(self, candidate: Skeleton, fixes: Collection[Fix]) -> Proof:
        more_exact = next((fix.more_exact for fix in fixes if fix.more_exact), "")
        by_evaluator, cases = self.original.variant.by_evaluator, list(self._cases)
        if by_evaluator:
            proof = self._against_evaluator(candidate)
        else:
            proof = self._on_cases(candidate, more_exact)
        if proof.verdict != "different" and not by_evaluator:
            by_regions = proof.regional or proof.verdict == "inconclusive" or bool(more_exact)
            found = self.hard.judge(
                candidate, self.original, self._tolerance, by_regions=by_regions
            )
            if isinstance(found, Fault):
                proof = Proof("different", found.difference, None, len(cases) + 1, found.text)
            else:
                cases += found
                proof = replace(proof, case_count=proof.case_count + len(found))
                proof = self._fault_in_untaken_branch(candidate, more_exact) or proof
        return replace(
            proof,
            ort_versions=[self._on_ort.worker.info.ort_version],
            size_ranges=size_ranges(free_dimensions(self._model.proto), cases),
        )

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
                " with that of onnx's reference evaluator"
                if self.original.variant.by_evaluator
                else ""
            )
            return f"Every output was compared{against}."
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
        routes = (r for r in changed_routes(self._model, candidate) if r not in self._taken)
        for route in islice(routes, _MOST_ROUTES):
            if prover := self._forced_prover(route):
                proof = prover._on_cases(forced(candidate, route), more_exact)
                if proof.verdict == "different":
                    return replace(proof, method=f"With an If forced the other way, {proof.method}")
        return None

    @cached_property
    def _taken(self) -> set[Route]:
        return taken_routes(self.original)

    def _forced_prover(self, route: Route) -> "Prover | None":
        """None if the original fails that way, as it does where the If guards a shape."""
        if route not in self._forced_provers:
            variant = self._on_ort.with_model(forced(self._model, route))
            variant = dataclasses.replace(variant, timeout_s=_FORCED_TIMEOUT_S)
            cases = self._cases[:_FORCED_CASES]
            try:
                prover = Prover(Reference(variant, cases, variant.outputs(cases)), self._tolerance)
            except WorkerError:
                prover = None
            self._forced_provers[route] = prover
        return self._forced_provers[route]

    def _inconclusive(self, method: str) -> Proof:
        return Proof("inconclusive", None, None, len(self._cases), method)


def _weakness(proof: Proof) -> tuple[int, bool]:
    return ("equal", "inconclusive", "different").index(proof.verdict), proof.regional


def chained(first: Proof, second: Proof) -> Proof:
    """What two proofs, of consecutive changes, say about both."""
    weaker = max(first, second, key=_weakness)
    if weaker.verdict != "equal" or weaker.regional:
        return weaker
    return replace(first, difference=(first.difference or 0.0) + (second.difference or 0.0))


def objection_to(proof: Proof, allow_unproven: bool) -> str:
    if proof.verdict == "inconclusive" and not allow_unproven:
        return f"{proof.method} `--allow-unproven` accepts the fix all the same."
    return proof.method if proof.verdict == "different" else ""
