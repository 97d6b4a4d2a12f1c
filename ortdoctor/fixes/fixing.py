"""The stages of `fix`: the named fixes and their proof, the rewrites, and a last check."""

from dataclasses import replace
from functools import partial

from ortdoctor.fixes.admission import objection_to
from ortdoctor.fixes.fallbacks import added_ort_operators, placements, setbacks
from ortdoctor.fixes.float32 import rounding_before
from ortdoctor.fixes.freeze import FrozenShapes, fits
from ortdoctor.fixes.named import NamedFixes
from ortdoctor.fixes.outcome import cautions, proof_warnings, record_race, summary_of
from ortdoctor.fixes.proof.cases import Cases, choose_cases, settle_scenarios
from ortdoctor.fixes.proof.gaps import ROUNDING
from ortdoctor.fixes.proof.prover import Prover, chained
from ortdoctor.fixes.refusal import Refusal
from ortdoctor.fixes.request import Request
from ortdoctor.fixes.rewriting import prepare_search, rewrites_for, target_of
from ortdoctor.fixes.runner import Runner
from ortdoctor.fixes.save_optimized import portability_warnings, save_optimized
from ortdoctor.measure.baseline import measure_baseline
from ortdoctor.measure.bench import Bench
from ortdoctor.measure.profiling import profile_cpu
from ortdoctor.measure.race import race
from ortdoctor.runtime.client import WorkerError
from ortdoctor.runtime.session import InMemory, skeleton_of
from ortdoctor.schema.fix import FixOutcome, FixStep, Proof
from ortdoctor.schema.measurement import OptimizationLevel, Run

_MEASURING_SHARE = 0.15
_SEARCH_SHARE = 0.75
"""Of what is left, when the result must still be set against the original."""
_LAST_RACE_S = 10
_CUT_SHORT = "There was no time to race each rewrite alone. A larger `--budget` may find more."


class Fixing:
    """`run` fills in `outcome`, and returns the model to write, if there is one."""

    def __init__(self, bench: Bench, request: Request, frozen: FrozenShapes) -> None:
        self._bench, self._request, self._frozen = bench, request, frozen
        self._runner = Runner(bench.worker, bench.budget, bench.progress, request.threads)
        self._original = skeleton_of(bench.file)
        self._loads = not (bench.evidence.load_failure or bench.file.defects)
        rewrites = rewrites_for(bench.workload.model) if request.rewrites else []
        self._transforms = [t for t in rewrites if t.id not in request.skip]
        before = summary_of(self._original, bench.evidence.placement)
        before.file_bytes = bench.workload.model.facts.file_bytes
        self.outcome = FixOutcome("no-gain", [], before)

    def run(self) -> InMemory | None:
        try:
            return self._fixed()
        except WorkerError as error:
            self._refuse(Refusal.from_failure(error.failure))
        except Refusal as refusal:
            self._refuse(refusal)
        return None

    def _fixed(self) -> InMemory | None:
        level = self._request.save_optimized
        result = self._with_named_fixes()
        cases = self._cases(result)
        first = prover = self._prover(cases)
        named = self._passed(first, result, self.outcome.steps) if self.outcome.steps else None
        if named and (self._transforms or level):
            expected = self._runner.outputs(result, cases.feeds)
            prover = Prover(self._runner, result, cases.feeds, expected)
        result, later = self._rewritten(prover, cases) if self._transforms else (result, None)
        if level:
            result, later = self._saved(prover, result, level)
        if not (named or later):
            return None
        self.outcome.proof = self._overall(first, result, named, later)
        self._compare(result, cases, raced=not (named or level))
        return result

    def _with_named_fixes(self) -> InMemory:
        named = NamedFixes(
            self._runner, self._request, self._original, self.outcome.steps, self.outcome.warnings
        )
        named.apply(self._frozen)
        if named.steps or not self._loads:
            named.make_loadable(self._transforms, target_of(self._bench))
        if self._bench.file.defects and not named.steps:  # Reading it was enough to mend it.
            named.steps.append(FixStep("rename-nodes", "Give each node a name of its own", "kept"))
        return named.source

    def _cases(self, base: InMemory) -> Cases:
        """Also times and profiles the original, once inputs are found that it runs."""
        bench, runnable = self._bench, self._original if self._loads else base
        measuring = replace(bench, budget=bench.budget.share(_MEASURING_SHARE))
        if not self._loads:
            bench.evidence.runs.append(Run("cpu", "failed", failure=bench.evidence.load_failure))
        elif measure_baseline(measuring) and self._transforms:
            profile_cpu(measuring)
        if any(run.status != "ok" for run in bench.evidence.runs):
            self.outcome.warnings += settle_scenarios(self._runner, runnable, bench.workload)
            bench.evidence.measurements.scenarios = bench.workload.scenarios
        suits = partial(fits, shapes=self._frozen)
        if not all(suits(bench.workload.feeds(case)) for case in bench.workload.cases):
            raise Refusal("The proof needs inputs of the frozen shapes that the model runs.")
        self._runner.progress.step("Running the proof's cases")
        return choose_cases(self._runner, runnable, bench.workload, suits)

    def _prover(self, cases: Cases) -> Prover:
        graph = self._bench.workload.model.graph
        rounding = max(ROUNDING, rounding_before(graph) if self._request.float32 else 0)
        expected = cases.outputs if self._loads else None
        return Prover(self._runner, self._original, cases.feeds, expected, rounding)

    def _passed(self, prover: Prover, candidate: InMemory, steps: list[FixStep]) -> Proof:
        self._runner.progress.step("Proving that the outputs are the same")
        proof = prover.prove(candidate)
        for step in steps:
            step.proof = proof
        if objection := objection_to(proof, self._request.allow_unproven):
            self.outcome.proof, steps[0].status, steps[0].reason = proof, "refused", ""
            raise Refusal(objection)
        return proof

    def _saved(
        self, prover: Prover, source: InMemory, level: OptimizationLevel
    ) -> tuple[InMemory, Proof]:
        step = FixStep("save-optimized", f"Save ORT's graph at level {level}", "refused")
        self._runner.progress.step(step.title)
        self.outcome.steps.append(step)
        saved = save_optimized(self._runner.worker, source, level)
        proof = self._passed(prover, saved, [step])
        step.status = "kept"
        self.outcome.warnings += portability_warnings(level)
        return saved, proof

    def _rewritten(self, prover: Prover, cases: Cases) -> tuple[InMemory, Proof | None]:
        runner, request = self._runner, self._request
        if self.outcome.steps or request.save_optimized:
            runner = replace(runner, budget=runner.budget.share(_SEARCH_SHARE))
        search = prepare_search(
            self._bench, runner, prover, cases, allow_unproven=request.allow_unproven
        )
        search.run(self._transforms)
        self.outcome.steps += search.steps
        if search.cut_short:
            self.outcome.warnings.append(_CUT_SHORT)
        if not (winner := search.winner):
            return prover.original, None
        self.outcome.speedup = winner.speedup
        self.outcome.warnings += cautions(winner.candidate.changes)
        return winner.candidate.source, winner.proof

    def _overall(
        self, first: Prover, result: InMemory, named: Proof | None, later: Proof | None
    ) -> Proof | None:
        if not (named and later):
            return named or later
        direct = first.prove(result)
        if direct.verdict == "different" and self._loads:
            raise Refusal(f"The fixes pass apart, but not together. {direct.method}")
        return direct if direct.verdict == "equal" else chained(named, later)

    def _compare(self, result: InMemory, cases: Cases, *, raced: bool) -> None:
        outcome, evidence, runner = self.outcome, self._bench.evidence, self._runner
        after = placements(runner.worker, result, evidence.providers)
        outcome.after = summary_of(result, after)
        outcome.ort_only_operators = added_ort_operators(self._original.proto, result.proto)
        outcome.warnings += proof_warnings(outcome.proof)
        if self._loads and (setback := setbacks(evidence.placement, after)):
            outcome.warnings.append(f"The result {setback}.")
        if not raced and self._loads:
            runner.progress.step("Racing against the original")
            with runner.open(self._original) as old, runner.open(result) as new:
                outcome.speedup = race(
                    old, new, cases.feeds[0], runner.budget.share(1, _LAST_RACE_S)
                )
        if not self._loads:
            outcome.speedup = None
        elif outcome.speedup:
            record_race(outcome, outcome.speedup)
            if outcome.speedup.verdict == "slower":
                outcome.warnings.append(f"The result is {1 / outcome.speedup.ratio:.2f}x slower.")

    def _refuse(self, refusal: Refusal) -> None:
        """A step that raised is marked already. Otherwise the first stands for them all."""
        outcome = self.outcome
        if not outcome.steps:
            outcome.steps.append(FixStep("run", "Run the model", "refused"))
        raised = [step for step in outcome.steps if step.status == "refused" and not step.reason]
        kept = [step for step in outcome.steps if step.status == "kept"]
        for step in kept:
            step.status, step.reason, step.speedup = "dropped", "No model was written.", None
        for step in raised or kept[:1] or outcome.steps[:1]:
            step.status, step.reason, step.quote = "refused", refusal.reason, refusal.quote
        outcome.status, outcome.speedup, outcome.after = "refused", None, None
        outcome.warnings.clear()
