"""The steps of `ortdoctor env`."""

from ortdoctor.checks.evidence import Evidence
from ortdoctor.options import Options, RuntimeOptions
from ortdoctor.ort.inspection import inspect_environment
from ortdoctor.progress import Progress
from ortdoctor.releases import known_limits
from ortdoctor.schema.report import Report
from ortdoctor.workflows.examine import started_worker
from ortdoctor.workflows.reporting import build_report
from ortdoctor.workflows.scheduler import Scheduler


def examine_environment(runtime: RuntimeOptions, progress: Progress) -> Report:
    options, scheduler = Options(runtime), Scheduler(progress)
    with started_worker(options, progress) as worker:
        progress.step("Starting each provider")
        environment = inspect_environment(worker, probe=True)
    if environment.runtime is None:
        scheduler.skip("Providers", "There is no runtime that works.")
    limits = known_limits(environment.runtime.ort_version) if environment.runtime else None
    evidence = Evidence(options, limits, environment=environment)
    return build_report(evidence, scheduler, "env", ["ortdoctor", "env", *options.flags()])
