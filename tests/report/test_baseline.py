import pytest

from ortdoctor.report.baseline import compared
from ortdoctor.report.gate import fails
from ortdoctor.report.redaction import redacted
from ortdoctor.schema.measurement import Run
from ortdoctor.schema.model import TensorInfo
from tests.support.reports import facts, finding, full_report, machine, placed, report


def changes(old, new):
    found = compared(new, old, "old.json").baseline.changes
    return [(c.subject, c.before, c.after, c.effect) for c in found]


@pytest.mark.parametrize(
    ("before", "after", "statuses"),
    [
        ([], [finding()], ["new"]),
        ([finding(extent=3, nodes=["a"])], [finding(extent=3, nodes=["renamed"])], ["known"]),
        ([finding(extent=3)], [finding(extent=2)], ["known"]),
        ([finding(extent=3)], [finding(extent=4)], ["worse"]),
        ([finding(severity="note", extent=9)], [finding(extent=1)], ["worse"]),
        ([finding(severity="error", extent=1)], [finding(extent=9)], ["known"]),
        ([finding(provider="cuda")], [finding(provider="directml")], ["new"]),
        ([finding()], [finding(), finding()], ["worse", "worse"]),
        (
            [finding(extent=1), finding(severity="note", extent=1)],
            [finding(extent=1), finding(severity="note", extent=5)],
            ["known", "worse"],
        ),
    ],
)
def test_only_a_new_or_worse_finding_fails(before, after, statuses):
    result = compared(report(findings=after), report(findings=before), "old.json")
    assert [f.since_baseline for f in result.findings] == statuses
    assert fails(result, "warning") == (statuses[0] != "known")


def test_a_finding_that_was_not_looked_for_again_is_not_called_fixed():
    old = report(findings=[finding("a", basis="measured"), finding("b")])
    assert changes(old, report()) == [
        ("`b`", "warning", "none", "better"),
        ("`a`", "warning", "not checked", "neutral"),
    ]


def test_placement_interface_and_size_are_compared():
    old = report(model=facts(), placement={"cuda": placed(["a"])})
    inputs = [TensorInfo("x", "float16", [1, 3]), TensorInfo("mask", "bool", None)]
    new = report(model=facts(inputs=inputs, file_bytes=2_000_000), placement={"cuda": placed("ab")})
    assert changes(old, new) == [
        ("CPU nodes on CUDA", "1", "2", "worse"),
        ("Copies on CUDA", "1", "2", "worse"),
        ('Input "x"', 'float32 ["batch", 3]', "float16 [1, 3]", "worse"),
        ('Input "mask"', "none", "bool", "worse"),
        ("Size", "4 MB", "2 MB", "better"),
    ]


@pytest.mark.parametrize(
    ("cpu", "width", "ms", "after", "effect"),
    [
        ("A", 3, 20, "20 ms", "worse"),
        ("A", 3, 10.5, "10.5 ms, within the noise", "neutral"),
        ("B", 3, 20, "not compared", "neutral"),
        ("A", 4, 20, "not compared", "neutral"),
    ],
)
def test_time_is_compared_only_on_the_same_machine_and_shapes(cpu, width, ms, after, effect):
    old = report(environment=machine("A"), runs=[Run("cpu", "ok", {"x": [3]}, median_ms=10)])
    new = report(environment=machine(cpu), runs=[Run("cpu", "ok", {"x": [width]}, median_ms=ms)])
    assert [change[2:] for change in changes(old, new)] == [(after, effect)]


def test_a_redacted_baseline_shows_no_false_change():
    whole = full_report("my_tensor")
    assert changes(redacted(whole), whole) == changes(whole, whole)
