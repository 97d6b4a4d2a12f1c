"""Each fault from the field gets its finding through the public API, and its twin does not."""

import inspect

import psutil
import pytest

import ortdoctor
from tests.support import field
from tests.support.models import save

# The rest show in the file alone.
MEASURED = {
    field.unused_large_output: {},
    field.batch_baked_into_reshape: {},
    field.arena_keeps_peak: {"shapes": [{"x": (4000, 8)}, {"x": (8, 8)}], "budget": 10},
}
SPECIAL = (field.conv_integer_signed_weights, field.thread_pool_workload)


def found(rule, model, folder, **arguments):
    report = ortdoctor.diagnose(save(model, folder), **arguments)
    return [finding for finding in report.findings if finding.rule == rule]


@pytest.mark.parametrize("case", [case for case in field.EXPECTED_RULE if case not in SPECIAL])
def test_the_case_gets_its_finding_and_its_twin_does_not(tmp_path, case):
    rule = field.EXPECTED_RULE[case]
    arguments = {"budget": 2} | MEASURED[case] if case in MEASURED else {"static": True}
    assert found(rule, case(), tmp_path, **arguments)
    if "fixed" in inspect.signature(case).parameters:
        assert not found(rule, case(fixed=True), tmp_path, **arguments)


def test_signed_weights_are_remarked_on_and_their_twins_are_not(tmp_path):
    case = field.conv_integer_signed_weights
    [signed] = found(field.EXPECTED_RULE[case], case(), tmp_path, static=True)
    [unsigned] = found(field.EXPECTED_RULE[case], case(fixed=True), tmp_path, static=True)
    assert signed.details
    assert not unsigned.details


@pytest.mark.skipif(psutil.MACOS or psutil.cpu_count(False) < 2, reason="needs a narrower mask")
def test_a_narrow_affinity_mask_gets_thread_advice(tmp_path):
    process, case = psutil.Process(), field.thread_pool_workload
    allowed = process.cpu_affinity()
    process.cpu_affinity(allowed[:1])
    try:
        assert found(field.EXPECTED_RULE[case], case(), tmp_path, budget=3)
    finally:
        process.cpu_affinity(allowed)


@pytest.mark.parametrize("case", field.OBSOLETE)
def test_a_mended_fault_fires_only_for_the_releases_that_had_it(tmp_path, monkeypatch, case):
    monkeypatch.setenv("ORTDOCTOR_CACHE", str(tmp_path))
    rule, first, last = field.OBSOLETE[case]

    def fires(model, minor):
        return bool(found(rule, model, tmp_path, static=True, ort=f"1.{minor}", install=False))

    minors = (first[1] - 1, first[1], last[1], last[1] + 1, 32)
    assert [fires(case(), minor) for minor in minors] == [False, True, True, False, False]
    assert not fires(case(fixed=True), last[1])
