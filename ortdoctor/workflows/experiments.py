"""The order of the experiments: the most telling first, since each gets what the others leave."""

from ortdoctor.checks.commands import fix_command
from ortdoctor.fixes.preview import preview_fixes, shortest_preview_s
from ortdoctor.measure.arena import study_arena
from ortdoctor.measure.assignment import observe_assignment
from ortdoctor.measure.baseline import measure_baseline
from ortdoctor.measure.bench import Bench
from ortdoctor.measure.profiling import profile_cpu
from ortdoctor.measure.providers import measure_providers
from ortdoctor.measure.shapes import find_other_shape, study_shapes
from ortdoctor.measure.trials import best_config, race_options
from ortdoctor.placement.measured import measured_placement


def run_experiments(bench: Bench) -> None:
    if not measure_baseline(bench):
        return
    profile_cpu(bench)
    devices = measure_providers(bench)
    for provider in devices:
        _use_real_placement(bench, provider)

    other_shape = find_other_shape(bench, bench.budget.share(0.2))
    if other_shape:
        for provider in (*devices, "cpu"):
            study_shapes(bench, provider, other_shape, bench.budget.share(0.3))
    study_arena(bench, bench.budget.share(0.3))
    for provider in devices:
        race_options(bench, provider, other_shape, bench.budget.share(0.6))
    race_options(bench, "cpu", other_shape, bench.budget.share(_share_for_options(bench)))
    bench.evidence.measurements.best_config = best_config(bench.evidence)
    _try_fixes(bench)


def _share_for_options(bench: Bench) -> float:
    """Rewrites win more often than options do, but only a search that finishes is worth time."""
    needed = shortest_preview_s(bench) / max(bench.budget.left, 0.001)
    if needed > 0.55:
        return 1.0
    return 0.15 if needed > 0.3 else 0.35


def _use_real_placement(bench: Bench, provider: str) -> None:
    evidence = bench.evidence
    if not (assignment := observe_assignment(bench, provider)):
        return
    evidence.placement[provider] = measured_placement(
        provider,
        bench.worker.info.ort_version,
        assignment.cpu_nodes,
        assignment.memcpy_count,
        graph=evidence.optimized,
        predicted=evidence.placement.get(provider),
    )
    evidence.not_checked = [
        gap
        for gap in evidence.not_checked
        if not (gap.provider == provider and gap.subject.startswith("Placement"))
    ]


def _try_fixes(bench: Bench) -> None:
    workload_flags = bench.evidence.options.workload.flags()
    preview_fixes(bench, fix_command(bench.workload.model, bench.evidence, *workload_flags))
