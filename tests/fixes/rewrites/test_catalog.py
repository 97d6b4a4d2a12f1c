import re
from pathlib import Path

import onnx_ir as ir
import pytest

from ortdoctor.fixes.catalog import PLACEMENT_ONLY, REWRITES
from ortdoctor.fixes.fix import Draft
from tests.support import field
from tests.support.models import noise, parse
from tests.support.rewriting import ANY_TARGET, assert_rewritten
from tests.support.runtime import job_on


def test_the_manual_lists_every_rewrite():
    page = Path(__file__).parents[3].joinpath("docs", "rewrites.md").read_text(encoding="utf-8")
    listed = re.findall(r"^\| `([\w-]+)` \|", page, re.MULTILINE)
    assert sorted(listed) == sorted(transform.id for transform in (*REWRITES, *PLACEMENT_ONLY))


@pytest.mark.parametrize(
    ("case", "rewrite_id"),
    [
        (field.initializers_as_inputs, "constant-initializers"),
        (field.denormal_weights, "flush-denormals"),
        (field.conv_integer_signed_weights, "unsigned-quantization"),
        (field.weight_only_dequantize, "fold-dequantize"),
        (field.stft_odd_length, "stft-to-conv"),
        (field.einsum_as_matmul, "einsum-to-matmul"),
        (field.layernorm_not_fused, "layer-norm"),
        (field.gelu_not_fused, "gelu"),
        (field.attention_not_fused, "attention"),
    ],
)
def test_each_reported_fault_has_its_rewrite(case, rewrite_id):
    assert_rewritten(rewrite_id, case(), feeds=field.feeds(case()))


def test_weights_that_no_rewrite_changes_are_not_read():
    def refuse():
        raise AssertionError("The table was read.")

    text = "g(int64[n] ids) => (float[n, 4] y) { rows = Gather(table, ids)  y = Mul(rows, two) }"
    model = ir.from_proto(parse(text, table=noise(9, 4), two=noise()))
    table = model.graph.initializers["table"]
    table.const_value = ir.LazyTensor(refuse, ir.DataType.FLOAT, table.shape, name="table")
    draft = Draft(job_on(None, ANY_TARGET), None, model)
    assert [fix.apply(draft) for fix in REWRITES] == [None] * len(REWRITES)
