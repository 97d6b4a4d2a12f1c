"""The search's decisions, on made-up machines whose best set-up is known."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from ortdoctor.experiments.throughput.search import Search, SetUp
from ortdoctor.experiments.throughput.serving import layouts_for
from ortdoctor.progress import Budget
from tests.support.reports import machine


def run_ms(set_up, cores, fixed_ms, serial, spills_at):
    """Each run has a fixed cost and a serial part, and a large batch leaves the cache."""
    batch, threads, callers = set_up
    work = batch * (1.3 if batch > spills_at else 1)
    helpers = min(threads - 1, max(0, cores - callers)) / callers
    return (fixed_ms + work * (serial + (1 - serial) / (1 + helpers))) * max(1, callers / cores)


def searched(cores, limit_ms, timer, threads=None):
    host = replace(machine(), physical_cores=cores, logical_cores=cores, usable_cores=cores)
    search = Search(timer, limit_ms, Budget(1e6))
    return search.run(layouts_for(host, threads), range(1, 1025)), search


@given(
    cores=st.sampled_from([1, 2, 8, 32]),
    costs=st.tuples(st.floats(0.01, 20), st.floats(0.02, 0.9), st.sampled_from([2, 16, 2000])),
    slack=st.none() | st.floats(1.2, 20),
)
def test_it_comes_within_a_tenth_of_a_full_grid_under_noise(cores, costs, slack):
    random = np.random.default_rng(0)
    limit_ms = slack and slack * run_ms((1, 1, 1), cores, *costs)

    def timer(set_up, _):
        ms = run_ms(set_up, cores, *costs) * random.normal(1, 0.02)
        return [[ms] * 3] * set_up.callers

    def rate(set_up):
        return set_up[0] * set_up[2] / run_ms(set_up, cores, *costs)

    best, search = searched(cores, limit_ms, timer)
    grid = product([2**n for n in range(11)], range(1, cores + 1), range(1, cores + 2))
    top = max(rate(one) for one in grid if run_ms(one, cores, *costs) * 1.05 <= (limit_ms or 1e9))
    assert rate((best.batch, best.threads, best.concurrency)) >= 0.9 * top
    assert best.p95_ms <= (limit_ms or 1e9)
    assert len(search.points) <= 60


def test_one_lucky_timing_does_not_win():
    lucky = {SetUp(1, 2, 2)}

    def timer(set_up, _):
        ms = run_ms(set_up, 2, 0.01, 0.5, 2) * (1.2 if set_up.threads > 1 else 1)
        if set_up in lucky:
            ms /= 2
            lucky.clear()
        return [[ms] * 3] * set_up.callers

    assert searched(2, None, timer)[0].threads == 1


@pytest.mark.parametrize("threads", [1, 3])
def test_given_threads_are_kept(threads):
    _, search = searched(4, None, lambda one, _: [[one.batch] * 2] * one.callers, threads)
    assert {one.threads for one in search.points} == {threads}
    assert max(one.callers for one in search.points) == 4


def test_one_stall_does_not_rule_the_best_out():
    stalled = {SetUp(1, 1, 2)}

    def timer(set_up, _):
        ms = run_ms(set_up, 2, 0.01, 0.5, 2) * (1.6 if set_up in stalled else 1)
        stalled.discard(set_up)
        return [[ms] * 3] * set_up.callers

    best = searched(2, 1.4, timer)[0]
    assert (best.batch, best.threads, best.concurrency) == (1, 1, 2)
