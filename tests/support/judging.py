"""Applies the rules to a model's file alone, or to evidence that a test has filled in."""

from ortdoctor.checks.judge import judge
from ortdoctor.model.describe import describe
from ortdoctor.model.file import open_model
from ortdoctor.runtime.inputs.state import recurrent_state
from ortdoctor.runtime.inputs.workload import Workload
from ortdoctor.schema.evidence import Evidence
from ortdoctor.schema.options import Options, WorkloadOptions
from ortdoctor.schema.releases import known_limits
from tests.support.models import save


def described(proto, folder):
    return describe(open_model(save(proto, folder)))


def file_evidence(proto, folder, *, ort="1.32.0", providers=()):
    model = described(proto, folder)
    evidence = Evidence(Options(providers=providers), known_limits(ort), model)
    workload = Workload(model, WorkloadOptions())
    evidence.measurements.scenarios = workload.scenarios
    evidence.measurements.recurrent_state = recurrent_state(workload)
    return evidence


def fired(rule, evidence):
    """The rule's one finding, or None."""
    found = [finding for finding in judge(evidence) if finding.rule == rule]
    assert len(found) <= 1
    return next(iter(found), None)
