"""The steps of `ortdoctor env`."""

from ortdoctor.progress import Progress
from ortdoctor.runtime.environment.inspection import inspect_environment
from ortdoctor.schema.evidence import Evidence
from ortdoctor.schema.finding import NotChecked
from ortdoctor.schema.options import Options, RuntimeOptions
from ortdoctor.schema.releases import known_limits
from ortdoctor.schema.report import Report
from ortdoctor.workflows.gather import started_worker
from ortdoctor.workflows.reporting import build_report


def examine_environment(runtime: RuntimeOptions, progress: Progress) -> Report:
    evidence = Evidence(Options(runtime))
    with started_worker(evidence.options, progress) as worker:
        progress.step("Starting each provider")
        evidence.environment = inspect_environment(worker, probe=True)
    if found := evidence.environment.runtime:
        evidence.limits = known_limits(found.ort_version)
    else:
        evidence.not_checked.append(NotChecked("Providers", "There is no runtime that works."))
    return build_report(evidence, "env", ["ortdoctor", "env", *evidence.options.flags()])
