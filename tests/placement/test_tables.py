import shutil

import msgspec
import pytest

from ortdoctor.bundled import PROVIDER_TABLES
from ortdoctor.placement.tables import Row, TableFile, all_tables, has_kernel, table_for
from ortdoctor.providers.registry import get_provider
from ortdoctor.releases import NEWEST_KNOWN, OLDEST_RUNNABLE
from tools.add_release import add_to_table, read_wheel
from tools.oracles.kernel_rows import Listing, Registered, Schema, kernels_by_operator


def test_every_minor_release_has_a_table():
    minors = range(OLDEST_RUNNABLE[1], NEWEST_KNOWN[1] + 1)
    for provider in ("cpu", "cuda"):
        assert [table.release for table in all_tables(provider)] == [(1, n) for n in minors]
    assert all_tables("directml")[-1].release == get_provider("directml").last_release


@pytest.mark.parametrize(
    ("provider", "asked", "used"),
    [("cuda", "1.22", "1.22.0"), ("cuda", "1.9", "1.17.1"), ("directml", "1.22.0", "1.21.1")],
)
def test_the_nearest_older_table_stands_in(provider, asked, used):
    assert table_for(provider, asked).version == used


def test_has_kernel_knows_the_domain_and_the_provider():
    assert has_kernel("cuda", "1.32.0", "com.microsoft", "FusedConv") is True
    assert has_kernel("directml", "1.24.4", "com.microsoft", "FusedConv") is False
    assert has_kernel("cuda", "1.32.0", "", "FusedConv") is False
    assert has_kernel("coreml", "1.32.0", "", "Conv") is None


def relu_listing(*dtypes):
    """The kernel is open-ended from version 6, and the operator changed at 13."""
    schemas = [Schema("", "Relu", since, [("X", "T")], [("Y", "T")]) for since in (6, 13)]
    kernels = [
        Registered("P", "", "Relu", (6, 2**31 - 1), {"T": [f"tensor({dtype})"]}, (), ())
        for dtype in dtypes
    ]
    return kernels_by_operator(Listing(kernels, schemas), "P")


def test_adding_releases_in_any_order_keeps_each_ones_kernels(tmp_path):
    path = tmp_path / "table.json"
    path.write_text('{"versions": [], "operators": {}}')
    add_to_table(path, "1.20.0", relu_listing("float"))
    add_to_table(path, "1.17.0", relu_listing("float"))
    add_to_table(path, "1.18.0", relu_listing("float"))
    add_to_table(path, "1.19.0", relu_listing("float", "double"))
    table = msgspec.json.decode(path.read_bytes(), type=TableFile)
    rows = msgspec.json.decode(table.operators["Relu"], type=list[Row])
    assert [(row.opsets, row.releases, row.kernel.constraints[0].dtypes) for row in rows] == [
        ((6, 12), ((1, 17), (1, 18)), "float32"),
        ((6, 12), ((1, 19), (1, 19)), "float32 float64"),
        ((6, 12), ((1, 20), (1, 20)), "float32"),
    ]


@pytest.mark.external
@pytest.mark.parametrize("version", ["1.22.0", "1.32.0"])
def test_reading_a_wheel_again_changes_nothing(version, tmp_path):
    listing = read_wheel("cuda", version)
    for name, provider in (("cpu", "CPUExecutionProvider"), ("cuda", "CUDAExecutionProvider")):
        shipped = PROVIDER_TABLES / f"{name}.json"
        copy = shutil.copyfile(shipped, tmp_path / shipped.name)
        add_to_table(copy, version, kernels_by_operator(listing, provider))
        assert copy.read_text() == shipped.read_text()
