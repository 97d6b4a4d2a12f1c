from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ortdoctor.report.render.line_chart import Point, Scale, Series, line_chart


@pytest.mark.parametrize("log", [0, 2, 10])
@given(values=st.lists(st.floats(1e-6, 1e12) | st.just(0), min_size=1, max_size=5))
def test_points_keep_their_order_between_a_few_ticks(log, values):
    points = [Point(value, value) for value in sorted(values)]
    chart = line_chart("", [Series("", points)], Scale("", log=log), Scale("", log=log))
    assert 2 <= len(chart.x.ticks) <= 6
    assert (chart.x.ticks[0][0], chart.x.ticks[-1][0]) == (0, 1)
    assert all(a.x <= b.x and a.y >= b.y for a, b in pairwise(chart.series[0].points))


def test_a_point_and_the_limit_lie_where_the_ticks_say():
    chart = line_chart("", [Series("", [Point(8, 30)])], Scale("", log=2, limit=64), Scale(""))
    [point] = chart.series[0].points
    assert dict(chart.x.ticks)[point.x] == "8"
    assert dict(chart.x.ticks)[chart.x.limit] == "64"
    assert dict(chart.y.ticks)[point.y] == "30"


def test_there_is_no_chart_of_nothing():
    assert line_chart("", [Series("", [])], Scale(""), Scale("")) is None
