"""The order of the experiments on a decoder."""

from dataclasses import replace

from ortdoctor.checks.evidence import Evidence
from ortdoctor.experiments.bench import Bench
from ortdoctor.experiments.generation.phases import profile_phases
from ortdoctor.experiments.generation.speed import time_generation
from ortdoctor.schema.measurement import Run
from ortdoctor.workflows.scheduler import Scheduler

_TIMING_SHARE = 0.4


def with_generation(evidence: Evidence, bench: Bench, scheduler: Scheduler) -> Evidence:
    timed = scheduler.run(time_generation(bench, _where_deployed(evidence)), _TIMING_SHARE)
    if timed is None:
        return evidence
    if timed.first_token_ms is None and not evidence.pipelines:
        reason = "This file takes no prompt. Check its folder, with the file that does."
        scheduler.skip("The time to the first token", reason)
    # It may take all that is left: what follows would not fit on such a model either.
    profiled = scheduler.run(profile_phases(bench, evidence.runs[0], timed))
    return replace(evidence, generation=profiled or timed)


def _where_deployed(evidence: Evidence) -> Run:
    """A provider that the user named, or else one that beat the CPU, or else the CPU."""
    devices = [r for r in evidence.runs if r.provider != "cpu" and r.status == "ok"]
    devices = [run for run in devices if not run.went_wrong]
    named = (run for run in devices if run.provider in evidence.options.providers)
    faster = (
        run
        for run in devices
        if run.versus_cpu and run.versus_cpu.verdict == "faster" and not run.software_device
    )
    return next(iter([*named, *faster]), evidence.runs[0])
