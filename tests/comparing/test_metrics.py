import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ortdoctor.comparing.changes import changes
from ortdoctor.comparing.metrics import differences, flat_outputs, largest_difference
from ortdoctor.comparing.side_by_side import side_by_side
from tests.support.models import noise, parse
from tests.support.runtime import in_memory, variant_of


def floats(*values):
    return np.array(values, np.float32)


@pytest.mark.parametrize(
    ("expected", "actual", "result"),
    [
        (floats(1, -4), floats(2, -4), 0.25),
        (floats(np.nan, 2), floats(np.nan, 2), 0),
        (floats(1, 2), floats(np.nan, 2), math.inf),
        (floats(np.inf), floats(1), math.inf),
        (floats(1), floats(1, 1), math.inf),
        (floats(1), np.ones(1), math.inf),
        (floats(), floats(), 0),
        (np.uint8([0, 200]), np.uint8([100, 200]), 1),
        (np.array(["a"], object), np.array(["b"], object), math.inf),
        ([{0: 0.5, 1: 1.0}], [{0: 0.25, 1: 1.0}], 0.25),
        ([floats(1000), floats(1)], [floats(1000), floats(2)], 0.1),
        ([floats(1)], [floats(1), floats(1)], math.inf),
        ([{0: 1.0}], [{1: 1.0}], math.inf),
    ],
)
def test_difference(expected, actual, result):
    assert largest_difference([{"y": expected}], [{"y": actual}]) == result


def apart(expected, actual):
    return differences([{"y": np.array(expected)}], [{"y": np.array(actual)}])["y"]


def test_a_masks_filler_does_not_hide_a_difference():
    assert apart([-3e38, 1.0, 2.0], [-3e38, 1.0, 2.5]) == 0.25


def test_integers_must_match_exactly():
    assert apart([50_000, 7], [50_001, 7]) == 1


@pytest.mark.parametrize("actual", [[1.0, np.nan], [[1.0, 2.0]], np.float32([1, 2])])
def test_a_new_nan_shape_or_type_is_infinitely_far(actual):
    assert apart([1.0, 2.0], actual) == np.inf


def test_constant_and_saturated_outputs_are_flat():
    cases = [
        {"constant": noise(50), "binary": noise(50, seed=seed) > 0, "free": noise(50, seed=seed)}
        for seed in range(3)
    ]
    assert flat_outputs(cases) == ["constant", "binary"]


VALUES = st.one_of(
    st.floats(-100, 100, width=32), st.sampled_from([0, -1e4, 3e38, math.inf, -math.inf, math.nan])
)


@settings(max_examples=60)
@given(st.lists(st.tuples(VALUES, VALUES, st.booleans()), max_size=4), st.booleans())
def test_the_measure_inside_a_graph_is_the_same(pairs, as_integers):
    old = np.float32([first for first, _, _ in pairs])
    new = np.float32([first if same else second for first, second, same in pairs])
    if as_integers:
        old, new = (np.nan_to_num(side).clip(-99, 99).astype(np.int64) for side in (old, new))
    dtype = "int64" if as_integers else "float"
    original, candidate = (
        in_memory(
            parse(f"g ({dtype}[n] a, {dtype}[n] b) => ({dtype}[n] y) {{ y = Identity({x}) }}")
        )
        for x in "ab"
    )
    both = side_by_side(original, candidate, changes(original, candidate))
    [outputs] = variant_of(both.source.proto).outputs([{"a": old, "b": new}])
    # The graph works in float32, where the very largest differences overflow.
    expected, found = (min(x, 1e30) for x in (apart(old, new), both.largest_difference(outputs)))
    assert found == pytest.approx(expected, rel=1e-5, abs=1e-30)
