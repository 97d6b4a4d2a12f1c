"""Whether the fault lies with ORT: with one of its optimizers, or with its release."""

from dataclasses import replace

from ortdoctor.comparing.variant import Variant
from ortdoctor.experiments.bench import Bench
from ortdoctor.experiments.experiment import Experiment
from ortdoctor.experiments.optimizers import narrow_optimizers
from ortdoctor.ort.client import Worker
from ortdoctor.ort.locate import runtimes_at_hand
from ortdoctor.ort.process import WorkerError
from ortdoctor.ort.session import Feeds
from ortdoctor.progress import Budget
from ortdoctor.schema.causes import OtherRelease
from ortdoctor.schema.outputs import OptimizerCause


def blame_optimizer(bench: Bench, feeds: Feeds | None) -> Experiment[OptimizerCause | None]:
    """Without `feeds`, the test is whether the model loads."""

    def run(budget: Budget) -> OptimizerCause | None:
        return narrow_optimizers(bench.variant(), lambda variant: _works(variant, feeds), budget)

    return Experiment("Whether an optimizer is at fault", run, cost_s=None)


def try_releases(bench: Bench, feeds: Feeds | None) -> Experiment[list[OtherRelease]]:
    """The newest first, until one works. It installs nothing."""

    def run(budget: Budget) -> list[OtherRelease]:
        found: dict[str, OtherRelease] = {}
        for version, runtime in runtimes_at_hand(bench.worker.runtime):
            if version == bench.limits.ort_version or version in found:
                continue
            if found and not budget.left:
                break
            with Worker(runtime) as worker:
                if worker.works:
                    works = _works(replace(bench.variant(), worker=worker), feeds)
                    found[version] = OtherRelease(version, works)
                    if works:
                        break
        return list(found.values())

    return Experiment("Other releases of ORT", run, cost_s=None)


def _works(variant: Variant, feeds: Feeds | None) -> bool:
    try:
        variant.outputs([feeds] if feeds is not None else [])
    except WorkerError:
        return False
    return True
