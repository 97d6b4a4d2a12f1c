"""The experiments of a comparison, and the verdict that follows from them."""

from functools import partial
from statistics import median
from typing import Literal

import msgspec

from ortdoctor.checks.evidence import Evidence
from ortdoctor.comparing.agreement import output_errors
from ortdoctor.comparing.divergence.locating import Divergence, locate
from ortdoctor.comparing.metrics import FLOAT32
from ortdoctor.comparing.reference import Reference
from ortdoctor.comparing.rounding import SINGLE, beyond_rounding, rounding_of
from ortdoctor.comparing.stepping import along_taken_branches
from ortdoctor.errors import OrtDoctorError
from ortdoctor.experiments.experiment import CannotCheck, Experiment
from ortdoctor.experiments.outputs.optimized import blame_optimizer
from ortdoctor.experiments.pair.both_outputs import Both, Sample, run_both
from ortdoctor.experiments.pair.files import differences
from ortdoctor.experiments.pair.pair import Contender, Pair
from ortdoctor.experiments.pair.speed import profile_both, race_both
from ortdoctor.model.randomness import RANDOM
from ortdoctor.ort.session import Feeds
from ortdoctor.progress import Budget, OutOfTime
from ortdoctor.providers.registry import get_provider, provider_label
from ortdoctor.schema.comparison import Comparison, Side
from ortdoctor.schema.measurement import Measurements
from ortdoctor.schema.outputs import MISSING
from ortdoctor.workflows.examine import Examination
from ortdoctor.workflows.scheduler import Scheduler

_OUTPUTS_SHARE = 0.4
_LOCATING_SHARE = 0.85
_SHORTEST_S = 2.0
_FAR = 10
_LOCATING = "The node that diverges"


def compared(
    a: Examination, b: Examination, max_error: float, scheduler: Scheduler, *, timing: bool
) -> Evidence:
    second = _contender(b, scheduler)
    pair = Pair(_contender(a, scheduler), second)
    found = Comparison(verdict="inconclusive", max_error=max_error, a=_side(a), b=_side(b))
    placements = [side.assessment.placement for side in (a, b)]
    found.differences = differences((a.model.facts, b.model.facts), placements)
    scheduler.progress.step("Running both")
    both = run_both(pair, scheduler.budget.share(_OUTPUTS_SHARE))
    found.a.failure, found.b.failure = both.failures.get("A"), both.failures.get("B")
    found.failed_sample = both.failed_sample
    found.outputs, found.sample_count = both.tally.errors, both.tally.sample_count
    workload = a.workload.with_cases(both.cases or a.workload.cases)
    found.real_inputs = all(c.arrays and not workload.made_up(c) for c in workload.cases)
    # The hash does not cover weights in other files.
    same_weights = a.file.path.samefile(b.file.path) or not a.model.facts.external_files
    same_side = msgspec.structs.replace(found.a, model=found.b.model) == found.b
    _judge(found, both, is_itself=same_side and same_weights)
    if not both.failures and (left := len(workload.samples) - found.sample_count) > 0:
        reason = f"{left:,} of {len(workload.samples):,} did not fit in `--budget`."
        scheduler.skip("Some samples", reason)
    if both.worst and both.worst.error and found.verdict in ("close", "different"):
        _explain(found, pair, both.worst, scheduler)
    if timing and both.first and not both.failures:
        _time(found, pair, both.first.feeds, scheduler)
    scheduler.complete &= found.verdict != "inconclusive"
    return Evidence(
        a.options,
        a.limits,
        a.model,
        environment=a.environment,
        measurements=Measurements(workload.scenarios, busy_share=scheduler.busy_share),
        comparison=found,
    )


def _provider(side: Examination) -> str:
    return next(iter(side.options.providers), "cpu")


def _contender(side: Examination, scheduler: Scheduler) -> Contender:
    provider = _provider(side)
    if provider != "cpu" and not any(
        s.provider == provider and s.starts for s in side.environment.providers
    ):
        raise OrtDoctorError(
            f"{provider_label(provider)} does not start in this runtime, so nothing can be "
            "compared on it. `ortdoctor env` says why."
        )
    return Contender(side.start_measuring(scheduler), provider)


def _side(side: Examination) -> Side:
    facts, provider = side.model.facts, _provider(side)
    emulated = any(s.software_device for s in side.environment.providers if s.provider == provider)
    return Side(
        facts.name, facts.sha256, side.limits.ort_version, provider, software_device=emulated
    )


def _judge(found: Comparison, both: Both, *, is_itself: bool) -> None:
    worst = max((error.of_worst_part for error in found.outputs), default=0.0)
    b_fails = found.b.failure and found.b.failure.kind in ("error", "crash")
    if b_fails or worst > found.max_error:
        found.verdict = "different"
    elif failure := found.a.failure or found.b.failure:
        side = "A" if found.a.failure else "B"
        found.reason = f"{side} failed during {failure.stage}. Check it alone for the cause."
    elif not both.has_numbers:
        found.reason = "A returns only NaN or infinity."
    elif both.inputs_vary and not (both.outputs_vary or found.real_inputs or is_itself):
        found.reason = "A gives the same outputs on all made-up inputs. Give it `--inputs`."
    else:
        other_values = any(error.exact and error.error for error in found.outputs)
        found.verdict = "close" if worst > FLOAT32.allowed or other_values else "equal"


def _explain(found: Comparison, pair: Pair, sample: Sample, scheduler: Scheduler) -> None:
    cases = sample.feeds, pair.feeds_of_b(sample.feeds)

    def run(budget: Budget) -> Divergence:
        budget = Budget(max(_SHORTEST_S, budget.left))
        try:
            ends = pair.inputs | pair.outputs
            return locate((pair.a.variant, pair.b.variant), cases, ends, budget)
        except OutOfTime as error:
            raise CannotCheck("It did not fit in the time; raise `--budget`.") from error

    searching = Experiment(_LOCATING, run, provider=pair.b.provider, cost_s=None)
    if (divergence := scheduler.run(searching, _LOCATING_SHARE)) is None:
        return
    found.first_divergence, found.error_sources = divergence.first, divergence.sources
    found.curve, found.node_count = divergence.curve, divergence.node_count
    found.matched_share = divergence.matched_share
    first, seen = divergence.first, min(1.0, sample.error)
    found.worse_node_by_node = min(1.0, divergence.output_error) > _FAR * seen
    if first and first.op_type in RANDOM and not first.cause:
        found.verdict, found.reason = "inconclusive", "The two draw different random numbers."
    elif any(error.mismatch == MISSING for error in found.outputs):
        return
    elif not first or divergence.output_error < seen / _FAR:
        explaining = partial(_explain_without_a_node, found, pair, sample)
        scheduler.run(Experiment("The optimizations", explaining, cost_s=None), _LOCATING_SHARE)


def _explain_without_a_node(found: Comparison, pair: Pair, sample: Sample, budget: Budget) -> None:
    """The nodes do not account for it: optimizations do, or the model magnifies rounding."""
    variants = {"B": pair.b.variant, "A": pair.a.variant}
    cases = {"B": pair.feeds_of_b(sample.feeds), "A": sample.feeds}
    budget = Budget(max(_SHORTEST_S, budget.left))
    rounding = rounding_of(pair.a.bench.workload.model.graph)
    side: Literal["A", "B"]
    for side in ("B", "A"):
        variant, feeds = variants[side], cases[side]
        plain = Reference(variant.with_options(optimization="disabled"), [feeds])
        errors = output_errors(plain.outputs, variant.outputs([feeds]))
        effect = beyond_rounding(errors, plain, rounding._replace(allowed=sample.error / 2))
        if effect:
            parts = along_taken_branches(variant, feeds)
            allowed = max(SINGLE.allowed, min(1.0, effect.of_worst_part) / 10)
            found.optimizer = blame_optimizer(
                parts, feeds, plain.outputs[0], effect, allowed, budget
            )
            if found.optimizer:
                found.optimizer_side = side
                found.first_divergence, found.error_sources = None, []
                return
    if found.first_divergence:
        return
    reference = Reference(pair.a.variant, [sample.feeds], [sample.outputs])
    allowed_rounding = SINGLE._replace(allowed=found.max_error)
    if found.verdict == "different" and not beyond_rounding(
        found.outputs, reference, allowed_rounding
    ):
        found.verdict = "inconclusive"
        found.reason = "Every node agrees, and rounding alone moves this model's outputs as far."


def _time(found: Comparison, pair: Pair, feeds: Feeds, scheduler: Scheduler) -> None:
    if speedup := scheduler.run(race_both(pair, feeds), 0.7):
        found.speedup = speedup
        found.a.median_ms = median(speedup.baseline_ms)
        found.b.median_ms = median(speedup.candidate_ms)
        if any(get_provider(side.provider).queues_kernels for side in (pair.a, pair.b)):
            scheduler.skip("Where the time changed", "A GPU's profile times only the launches.")
        elif times := scheduler.run(profile_both(pair, feeds, speedup)):
            found.operator_times, found.module_times = times
