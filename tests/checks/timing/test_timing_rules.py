"""Times cannot be arranged on a real machine, so these rules are given their numbers."""

import pytest

from ortdoctor.schema.environment import ProviderStatus
from ortdoctor.schema.measurement import Failure, OperatorCost, Profile, SessionConfig, Trial
from tests.support.judging import best_of, fired, severity, timed_run
from tests.support.reports import speedup


@pytest.mark.parametrize(
    ("rule", "fields", "expected"),
    [
        ("slow-first-run", {}, None),
        ("slow-first-run", {"first_run_ms": 1, "median_ms": 0.01}, None),
        ("slow-first-run", {"first_run_ms": 40}, "note"),
        ("slow-first-run", {"first_run_ms": 900}, "warning"),
        ("slow-first-run", {"first_run_ms": 900, "software_device": True}, "note"),
        ("slow-session-creation", {}, None),
        ("slow-session-creation", {"load_ms": 2000}, "note"),
        ("slow-session-creation", {"load_ms": 20_000}, "warning"),
        ("provider-slower-than-cpu", {"versus_cpu": speedup(3), "break_even_runs": 5}, None),
        ("provider-slower-than-cpu", {"versus_cpu": speedup(3), "break_even_runs": 500}, "note"),
        ("provider-slower-than-cpu", {"versus_cpu": speedup(0.5)}, "warning"),
        ("provider-slower-than-cpu", {"versus_cpu": speedup(0.5), "software_device": True}, "note"),
        ("provider-output-mismatch", {"output_difference": 0.01, "output_tolerance": 0.05}, None),
        ("provider-output-mismatch", {"output_difference": 3, "output_tolerance": 0.05}, "error"),
        ("provider-not-active", {"active_providers": ["cuda", "cpu"]}, None),
        ("provider-not-active", {"active_providers": ["cpu"]}, "warning"),
        ("run-failed", {}, None),
        ("run-failed", {"failure": Failure("the first run", "error", "No.")}, "warning"),
    ],
)
def test_a_gpu_run(evidence, rule, fields, expected):
    evidence.runs.append(timed_run("cuda", **fields))
    assert severity(rule, evidence) == expected


def test_a_provider_that_nobody_deploys_on_may_fail_to_start(evidence):
    evidence.environment.providers = [ProviderStatus("tensorrt", starts=False)]
    assert not fired("provider-not-active", evidence)


@pytest.mark.parametrize(("median_ms", "expected"), [(0.1, "note"), (10, None)])
def test_call_overhead_on_the_cpu(evidence, median_ms, expected):
    evidence.runs[:] = [timed_run("cpu", median_ms=median_ms)]
    operators = [OperatorCost(0.1, 1, 50, "Add", "cpu")]
    evidence.measurements.profiles = [Profile("cpu", 5, 0.3, 0.1, 0, operators, [])]
    assert severity("call-overhead", evidence) == expected


def test_state_that_crosses_on_each_call(evidence):
    evidence.runs.append(timed_run("directml", output_bytes={"next": 4000}))
    found = evidence.measurements
    found.profiles = [Profile("directml", 5, 1, 1, 0, [], [])]
    assert not fired("call-overhead", evidence)
    found.recurrent_state = {"next": "state"}
    config = SessionConfig("directml", io_binding=True, state=found.recurrent_state)
    found.trials = [Trial("io-binding", "IOBinding", config, speedup(1.4))]
    finding = fired("call-overhead", evidence)
    assert (finding.severity, finding.remedy.config) == ("warning", config)


def test_threads_are_a_warning_only_under_a_limit_and_at_a_measured_cost(evidence):
    assert severity("thread-settings", evidence) is None
    evidence.measurements.trials = [
        Trial("threads", "1 thread", SessionConfig(threads=1), speedup(2))
    ]
    assert severity("thread-settings", evidence) == "note"
    evidence.environment.usable_cores = 1
    assert severity("thread-settings", evidence) == "warning"


def test_a_busy_machine_is_said_and_its_thread_results_are_not_used(evidence):
    evidence.measurements.trials = [
        Trial("threads", "1 thread", SessionConfig(threads=1), speedup(2))
    ]
    evidence.measurements.busy_share = 0.05
    assert (severity("busy-machine", evidence), best_of(evidence).threads) == (None, 1)
    evidence.measurements.busy_share = 0.6
    assert (severity("busy-machine", evidence), best_of(evidence).threads) == ("note", None)
    assert not fired("thread-settings", evidence)


@pytest.mark.parametrize(("ratio", "expected"), [(1.0, None), (1.5, "note")])
def test_a_faster_option(evidence, ratio, expected):
    config = SessionConfig(optimization="extended")
    evidence.measurements.trials = [Trial("optimization", "Extended", config, speedup(ratio))]
    evidence.measurements.best_config = best_of(evidence)
    assert severity("faster-option", evidence) == expected


def test_a_provider_with_wrong_outputs_is_never_the_best(evidence):
    evidence.runs.append(timed_run("cuda", versus_cpu=speedup(5)))
    assert best_of(evidence).provider == "cuda"
    evidence.runs[1].output_difference, evidence.runs[1].output_tolerance = 1, 0.05
    assert best_of(evidence).provider == "cpu"
