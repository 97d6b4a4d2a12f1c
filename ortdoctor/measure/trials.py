"""Races session options against the default, and picks the best set-up."""

from collections import Counter

from msgspec.structs import replace

from ortdoctor.measure.bench import Bench
from ortdoctor.measure.candidates import candidate_trials
from ortdoctor.measure.race import RUNS_PER_RACE, race
from ortdoctor.measure.shapes import OtherShape
from ortdoctor.model.dimensions import with_input_shapes
from ortdoctor.model.walk import all_nodes
from ortdoctor.progress import Budget
from ortdoctor.runtime.client import WorkerError
from ortdoctor.runtime.session import Feeds, InMemory, optimized_graph
from ortdoctor.schema.evidence import Evidence
from ortdoctor.schema.measurement import SessionConfig, Trial
from ortdoctor.schema.providers import provider_label

_RACE_S = 1.5


def race_options(bench: Bench, provider: str, other: OtherShape | None, budget: Budget) -> None:
    label = provider_label(provider)
    if not bench.holds_two_sessions(f"Session options on {label}", provider):
        return
    trials = list(candidate_trials(bench.workload.model.facts, bench.evidence, provider))
    races: list[tuple[Trial, Feeds | None]] = [(trial, None) for trial in trials]
    if other:  # The search mode that wins at one shape can lose badly when shapes change.
        races += [
            (
                replace(t, title=f"{t.title}, with shapes alternating"),
                bench.workload.feeds(other[1]),
            )
            for t in trials
            if t.option == "conv-search"
        ]
    left_out = []
    for trial, alternate in races:
        if bench.cost_s(provider, sessions=2, runs=RUNS_PER_RACE) >= budget.left:
            left_out.append(trial.title)
            continue
        bench.progress.step(f"Racing on {label}: {trial.title}")
        try:
            with bench.watching_load():
                _race(bench, trial, alternate, budget)
        except WorkerError as error:
            trial.failure = error.failure
        bench.evidence.measurements.trials.append(trial)
    if left_out:
        reason = f"These did not fit in `--budget`: {'; '.join(left_out)}."
        bench.skip(f"Session options on {label}", reason, provider)


def _race(bench: Bench, trial: Trial, alternate: Feeds | None, budget: Budget) -> None:
    provider, source = trial.config.provider, None
    if trial.option == "fixed-shapes":
        fixed = with_input_shapes(bench.file.proto, bench.evidence.runs[0].shapes)
        frozen = InMemory(fixed, bench.file.data_folder)
        source = None if trial.config.dimensions else frozen
        if provider == "cpu":
            trial.gained_operators = _gained_operators(bench, frozen)
    with bench.open(SessionConfig(provider)) as default, bench.open(trial.config, source) as other:
        seconds = max(_RACE_S, bench.cost_s(provider, sessions=0, runs=2 * RUNS_PER_RACE))
        turn = budget.share(1, at_most=seconds)
        trial.speedup = race(default, other, bench.feeds, turn, alternate_with=alternate)


def _gained_operators(bench: Bench, frozen: InMemory) -> dict[str, int]:
    """The fused operators that ORT makes more of once shapes are fixed."""
    if bench.evidence.executed is None:
        return {}
    nodes = all_nodes(optimized_graph(bench.worker, frozen, "all").graph.node)
    fixed = Counter(node.op_type for node in nodes if node.domain or node.op_type == "Gemm")
    dynamic = Counter(node.op_type for _, node in bench.evidence.executed.walk())
    return {op: count for op, count in (fixed - dynamic).items() if not op.startswith("Reorder")}


def best_config(evidence: Evidence) -> SessionConfig:
    """The fastest set-up that was measured, among those that accept every shape."""
    gains = {"cpu": 1.0} | {
        run.provider: run.versus_cpu.ratio
        for run in evidence.runs
        if run.versus_cpu and run.versus_cpu.verdict == "faster"
        if not run.software_device and not run.outputs_differ
    }
    provider = max(gains, key=gains.__getitem__)
    unfit = {"fixed-shapes"}
    if evidence.model and evidence.model.facts.free_dimensions:
        unfit.add("cuda-graph")
    if evidence.measurements.disturbed:  # On a busy machine, fewer threads always win.
        unfit |= {"threads", "spinning"}
    trials = [t for t in evidence.measurements.trials if t.config.provider == provider]
    losers = [t.config for t in trials if t.speedup and t.speedup.verdict == "slower"]
    winners = [t for t in trials if t.gain > 1 and t.option not in unfit and t.config not in losers]
    return max(winners, key=lambda t: t.gain).config if winners else SessionConfig(provider)
