"""The search for rewrites under a hard time limit."""

import onnx_shape_inference  # noqa: F401  (Now, since the limit must not interrupt an import.)

from ortdoctor.fixes.deadline import OutOfTime, time_limit
from ortdoctor.fixes.fallbacks import added_ort_operators
from ortdoctor.fixes.outcome import cautions, proof_warnings, record_race, summary_of
from ortdoctor.fixes.proof.cases import choose_cases
from ortdoctor.fixes.proof.prover import Prover
from ortdoctor.fixes.rewriting import prepare_search, rewrites_for
from ortdoctor.fixes.runner import Runner
from ortdoctor.measure.bench import Bench
from ortdoctor.runtime.session import skeleton_of
from ortdoctor.schema.fix import FixOutcome

_GRACE_S = 1.0


def search_in_time(bench: Bench, command: list[str]) -> tuple[FixOutcome | None, bool]:
    """The outcome, if there is one, and whether it tells if the model can be made faster."""
    runner, original = Runner(bench.worker, bench.budget, bench.progress), skeleton_of(bench.file)
    search, finished = None, False
    try:
        with time_limit(bench.budget.left + _GRACE_S):
            cases = choose_cases(runner, original, bench.workload)
            prover = Prover(runner, original, cases.feeds, cases.outputs)
            search = prepare_search(bench, runner, prover, cases)
            search.run(rewrites_for(bench.workload.model))
            finished = not search.cut_short
    except OutOfTime:
        bench.worker.process.kill()  # It may be in the middle of a run.
    if search is None or not (search.winner or finished):
        return None, False
    outcome = FixOutcome("no-gain", search.steps, summary_of(original, bench.evidence.placement))
    if winner := search.winner:
        outcome.status, outcome.command, outcome.proof = "available", command, winner.proof
        outcome.after = summary_of(winner.candidate.source, {})
        outcome.ort_only_operators = added_ort_operators(
            original.proto, winner.candidate.source.proto
        )
        outcome.warnings = [*cautions(winner.candidate.changes), *proof_warnings(winner.proof)]
        record_race(outcome, winner.speedup)
    return outcome, finished or search.has_gain
