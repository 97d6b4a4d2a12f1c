from hypothesis import given, settings
from hypothesis import strategies as st

from ortdoctor.experiments.failures.size_rule import SizeSearch


@settings(max_examples=200)
@given(st.sampled_from([1, 2, 8, 32]), st.integers(1, 5), st.integers(12, 90), st.integers(6, 11))
def test_the_rule_of_an_axis_is_found_from_single_runs(step, low, high, start):
    def runs(size):
        return size % step == 0 and low * step <= size <= high * step

    rule = SizeSearch(runs, start * step, 4000).rule()
    assert (rule.step, rule.least or step, rule.most) == (step, low * step, high * step)


def test_sizes_without_a_rule_are_listed():
    assert SizeSearch(lambda size: size in (256, 512), 512, 4000).rule().only == [256, 512]


def test_an_axis_that_takes_everything_has_no_rule():
    assert SizeSearch(lambda _: True, 128, 4000).rule() == (None, None, 1, 0, ())
