import time
from contextlib import suppress

import pytest

from ortdoctor.fixes.deadline import OutOfTime, time_limit


def test_an_endless_loop_is_stopped_even_if_it_catches_exceptions():
    with pytest.raises(OutOfTime), time_limit(0.02):
        while True:
            with suppress(Exception):
                sum(range(100))


def test_a_block_that_ends_in_time_is_not_interrupted_later():
    steps = []
    with time_limit(0.2):
        steps.append("inside")
    time.sleep(0.3)
    steps.append("after")
    assert steps == ["inside", "after"]
