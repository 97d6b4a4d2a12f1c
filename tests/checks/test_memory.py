import pytest

from ortdoctor.schema.measurement import ArenaStudy
from tests.support.judging import severity


@pytest.mark.parametrize(("kept", "expected"), [(83e6, "note"), (25e6, None)])
def test_the_arena(evidence, kept, expected):
    evidence.measurements.arena = ArenaStudy(int(kept), 19_000_000)
    assert severity("arena-growth", evidence) == expected
