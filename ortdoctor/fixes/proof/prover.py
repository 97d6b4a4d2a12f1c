"""The proof that every fix must pass."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from msgspec.structs import replace

from ortdoctor.fixes.onnx_tools import evaluate
from ortdoctor.fixes.proof.branches import Fork, changed_forks, forced, untaken_sides
from ortdoctor.fixes.proof.changes import changes
from ortdoctor.fixes.proof.gaps import ROUNDING, Outputs, dull_outputs, gaps
from ortdoctor.fixes.proof.inner import tap, tensors_before, with_taps
from ortdoctor.fixes.proof.nudging import nudged_inputs, nudged_vectors
from ortdoctor.fixes.proof.regional import compare_regions
from ortdoctor.fixes.proof.seeding import is_random
from ortdoctor.fixes.runner import Runner
from ortdoctor.runtime.client import WorkerError
from ortdoctor.runtime.session import Feeds, InMemory
from ortdoctor.schema.fix import Proof
from ortdoctor.schema.measurement import OptimizationLevel
from ortdoctor.schema.words import counted, listed_names, quoted

_WIDEST = 0.01
"""A tolerance above this could hide a real fault."""
_MARGIN = 4
"""A few probes find less than the worst that rounding can do."""
_REGION_CASES = _FORCED_CASES = 3


class Prover:
    """Compares candidates with one original. Without `expected`, onnx's evaluator runs that."""

    def __init__(
        self,
        runner: Runner,
        original: InMemory,
        cases: Sequence[Feeds],
        expected: Sequence[Outputs] | None,
        rounding: float = ROUNDING,
    ) -> None:
        self._runner, self.original, self._cases = runner, original, cases
        self._loads, self._rounding = expected is not None, rounding
        self._expected = expected
        self._forced_provers: dict[Fork, Prover | None] = {}

    def prove(self, candidate: InMemory) -> Proof:
        """Raises WorkerError if the candidate does not load, or fails on a case."""
        proof = self._on_cases(candidate)
        if proof.verdict == "different" or not self._loads:
            return proof
        return self._fault_in_untaken_branch(candidate) or proof

    def _fault_in_untaken_branch(self, candidate: InMemory) -> Proof | None:
        for fork in changed_forks(self.original, candidate):
            if fork in self._untaken and (prover := self._forced_prover(fork)):
                proof = prover._on_cases(forced(candidate, fork, self._untaken[fork]))
                if proof.verdict == "different":
                    return replace(proof, method=f"With an If forced the other way, {proof.method}")
        return None

    @cached_property
    def _untaken(self) -> dict[Fork, bool]:
        return untaken_sides(self._runner, self.original, self._cases)

    def _forced_prover(self, fork: Fork) -> "Prover | None":
        """None if the original fails that way, as it does where the If guards a shape."""
        if fork not in self._forced_provers:
            source = forced(self.original, fork, self._untaken[fork])
            cases = self._cases[:_FORCED_CASES]
            try:
                expected = self._runner.outputs(source, cases)
                prover = Prover(self._runner, source, cases, expected, self._rounding)
            except WorkerError:
                prover = None
            self._forced_provers[fork] = prover
        return self._forced_provers[fork]

    def _on_cases(self, candidate: InMemory) -> Proof:
        actual = self._runner.outputs(candidate, self._cases)
        if not self._loads:
            return self._against_evaluator(candidate, actual)
        proof = self._by_outputs(candidate, actual)
        near = proof.verdict == "different" and (proof.difference or math.inf) <= _WIDEST
        if near and _stft_count(candidate) < _stft_count(self.original):
            # The kernel's error is systematic, so no nudge shows how a Log after it magnifies it.
            doubt = replace(proof, method="ORT's STFT is less exact than what replaces it.")
            regions = self._by_regions(candidate, doubt)
            return regions if regions.verdict == "equal" else proof
        return self._by_regions(candidate, proof) if proof.verdict == "inconclusive" else proof

    def _against_evaluator(self, candidate: InMemory, actual: Sequence[Outputs]) -> Proof:
        try:
            if is_random(self.original):
                proof = self._inconclusive("The reference evaluator draws other random numbers.")
            else:
                self._expected = self._expected or self._run(self.original, self._cases)
                proof = self._by_outputs(candidate, actual)
        except WorkerError:
            proof = self._inconclusive("Neither ORT nor the reference evaluator runs the original.")
        if proof.verdict != "equal" and not changes(self.original, candidate).nodes:
            return Proof("equal", 0.0, 0.0, 0, "Every node and weight is as it was.")
        return proof

    def _by_outputs(self, candidate: InMemory, actual: Sequence[Outputs]) -> Proof:
        assert self._expected is not None
        proof = self._judge(gaps(self._expected, actual))
        if proof.verdict == "equal" and (dull := dull_outputs(self._expected)):
            return self._by_inner_tensors(candidate, dull, proof)
        return proof

    def _judge(self, found: dict[str, float]) -> Proof:
        tolerances = dict.fromkeys(found, self._rounding)
        if max(found.values()) > self._rounding:
            tolerances = {n: max(self._rounding, _MARGIN * self._sensitivity[n]) for n in found}
        if failed := [name for name in found if found[name] > tolerances[name]]:
            name = max(failed, key=found.__getitem__)
            # So near to the model's own rounding, only the rewritten regions can tell.
            if all(found[n] <= _MARGIN**2 * self._sensitivity[n] for n in failed):
                method = f"{quoted(name)} differs by little more than rounding moves it."
                return self._proof("inconclusive", found[name], tolerances[name], method)
            how = "its shape, type or NaNs" if found[name] == math.inf else "its values"
            method = f"{quoted(name)} changes {how}."
            return self._proof("different", found[name], tolerances[name], method)
        name = max(found, key=found.__getitem__)
        for loose in found:
            if found[loose] > self._rounding and tolerances[loose] > _WIDEST:
                moved = self._sensitivity[loose]
                how = "changes shape" if moved == math.inf else f"moves by {moved:.1%}"
                method = f"{quoted(loose)} {how} on a change of rounding, which could hide a fault."
                return self._proof("inconclusive", found[name], tolerances[loose], method)
        against = "" if self._loads else ", against onnx's reference evaluator"
        method = f"Every output was compared on {counted(len(self._cases), 'case')}{against}."
        return self._proof("equal", found[name], tolerances[name], method)

    @cached_property
    def _sensitivity(self) -> dict[str, float]:
        """How far each output moves on a nudge to the inputs and biases, or without fusions."""
        assert self._expected is not None
        nudged = [nudged_inputs(case) for case in self._cases]
        probes = [self._run(nudged_vectors(self.original), nudged)]
        if self._loads:
            probes.append(self._run(self.original, self._cases, "disabled"))
        moves = [gaps(self._expected, probe) for probe in probes]
        return {name: max(move[name] for move in moves) for name in self._expected[0]}

    def _by_inner_tensors(self, candidate: InMemory, dull: list[str], outer: Proof) -> Proof:
        before = tensors_before(dull, self.original.proto, candidate.proto)
        if not (dull := list(before)):
            return outer
        names = [name for taps in before.values() for name in taps]
        silent, gap = dull, 0.0
        if names:
            expected = self._run(with_taps(self.original, names), self._cases)
            actual = self._runner.outputs(with_taps(candidate, names), self._cases)
            gap, flat = max(gaps(expected, actual).values()), dull_outputs(expected)
            silent = [output for output in dull if all(tap(n) in flat for n in before[output])]
        if gap > _MARGIN * self._rounding:
            doubt = f"The tensors before {listed_names(dull)} differ by {gap:.0e}."
            return replace(outer, verdict="inconclusive", method=doubt)
        if silent:
            doubt = f"The inputs hardly change {listed_names(silent)}, so a fault might not show."
            return replace(outer, verdict="inconclusive", method=doubt)
        method = f"{outer.method} So were inner tensors, since {listed_names(dull)} saturates."
        return replace(outer, difference=max(gap, outer.difference or 0.0), method=method)

    def _by_regions(self, candidate: InMemory, whole: Proof) -> Proof:
        cases = self._cases[:_REGION_CASES]
        regions = compare_regions(self._runner, self.original, candidate, cases)
        if regions is None or regions.gap > self._rounding:
            return replace(whole, method=f"{whole.method} The rewritten regions prove no more.")
        method = (
            f"{whole.method} So the changed nodes were run on the original's own tensors, and "
            f"{counted(regions.tensor_count, 'result')} compared."
            if regions.tensor_count
            else f"{whole.method} But every node computes what it did."
        )
        if whole.difference is not None and whole.difference <= self._rounding:
            gap = max(regions.gap, whole.difference)
            return replace(whole, verdict="equal", difference=gap, method=method)
        return Proof("equal", regions.gap, self._rounding, len(cases), method, regional=True)

    def _run(
        self, source: InMemory, cases: Sequence[Feeds], level: OptimizationLevel = "all"
    ) -> Sequence[Outputs]:
        if self._loads:
            return self._runner.outputs(source, cases, level)
        return evaluate(source, cases, self._runner.timeout_s)

    def _proof(self, verdict: Any, gap: float, tolerance: float, method: str) -> Proof:
        gap_or_none, limit = (x if math.isfinite(x) else None for x in (gap, tolerance))
        return Proof(verdict, gap_or_none, limit, len(self._cases), method)

    def _inconclusive(self, method: str) -> Proof:
        return Proof("inconclusive", None, None, len(self._cases), method)


def _stft_count(source: InMemory) -> int:
    return sum(node.op_type == "STFT" for node in source.proto.graph.node)


def chained(first: Proof, second: Proof) -> Proof:
    """What two proofs, of consecutive changes, say about both."""
    weaker = max(first, second, key=lambda proof: (proof.verdict != "equal", proof.regional))
    if weaker.verdict != "equal" or weaker.regional:
        return weaker
    return replace(first, difference=(first.difference or 0.0) + (second.difference or 0.0))
