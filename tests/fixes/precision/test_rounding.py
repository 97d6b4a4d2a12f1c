import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ortdoctor.experiments.outputs.int8_products import risky_pairs
from ortdoctor.fixes.precision.ladder import Effect, Ladder
from ortdoctor.fixes.precision.rounding import column_scales, to_blocks, to_int8
from tests.support.models import noise, parse
from tests.support.rewriting import run


@given(st.integers(1, 70), st.integers(1, 40), st.sampled_from([0, 3]), st.integers(0, 99))
def test_no_activation_can_saturate_the_weights(rows, columns, offset, seed):
    weights = noise(rows, columns, seed=seed) + offset
    stored = to_int8(weights, column_scales(weights))
    assert not risky_pairs(stored)[0].size
    text = f"g (uint8[5,{rows}] x) => (int32[5,{columns}] y) {{ y = MatMulInteger(x, w) }}"
    x = np.full((5, rows), 255, np.uint8)
    assert (run(parse(text, w=stored), {"x": x})["y"] == x.astype(int) @ stored).all()


@pytest.mark.parametrize(("bits", "most"), [(4, 0.12), (8, 0.01)])
@pytest.mark.parametrize("rows", [64, 50])
def test_blocks_mean_to_ort_what_they_stand_for(bits, most, rows):
    weights, x = noise(rows, 7), noise(3, rows, seed=1)
    blocks = to_blocks(weights, bits, 32)
    text = f"""g (float[3,{rows}] x) => (float[3,7] y) {{
        y = com.microsoft.MatMulNBits<K={rows}, N=7, bits={bits}, block_size=32>(x, w, s) }}"""
    model = parse(text, imports={"com.microsoft": 1}, w=blocks.data, s=blocks.scales)
    np.testing.assert_allclose(run(model, {"x": x})["y"], x @ blocks.rounded, atol=1e-4)
    assert np.linalg.norm(blocks.rounded - weights) < most * np.linalg.norm(weights)


def test_the_ladder_buys_the_cheapest_time_first():
    ladder = Ladder(
        {
            "delicate": {"int8": Effect(2, 100), "fine": Effect(1, 1)},
            "sturdy": {"int8": Effect(2, 4), "fine": Effect(1, 3)},
        }
    )
    assert [ladder.plan(rung) for rung in range(1, ladder.top + 1)] == [
        {"delicate": "fine"},
        {"delicate": "fine", "sturdy": "int8"},
        {"delicate": "int8", "sturdy": "int8"},
    ]
