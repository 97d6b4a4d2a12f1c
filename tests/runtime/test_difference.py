import math

import numpy as np
import pytest

from ortdoctor.runtime.difference import difference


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
        (np.uint8([0, 200]), np.uint8([100, 200]), 0.5),
        (np.array(["a"], object), np.array(["b"], object), math.inf),
        ([{0: 0.5, 1: 1.0}], [{0: 0.25, 1: 1.0}], 0.25),
        ({"big": floats(1000), "small": floats(1)}, {"big": floats(1000), "small": floats(2)}, 1),
    ],
)
def test_difference(expected, actual, result):
    assert difference(expected, actual) == result
