import pytest

from ortdoctor import diagnose
from ortdoctor.releases import release_of
from tests.support.models import save
from tests.support.placement import IMAGE, QUANTIZED, reviewed, tiny

CONV = "a = Neg(x) b = Conv<pads=[1,1,1,1]>(a, kernel) y = Neg(b)"


def cures(placement):
    return {
        cure.kind: (cure.target, cure.cpu_node_count, cure.memcpy_count) for cure in placement.cures
    }


def test_islands_have_a_cause_and_the_bytes_that_cross(tmp_path, shared_worker):
    body = "a = Neg(x) b = Atan(a) c = Acos(b) d = Neg(c) e = Hardmax(d) y = Neg(e)"
    placement = reviewed(tiny(body, x="float[250,4]"), tmp_path, shared_worker).placement["cuda"]
    assert [(len(i.nodes), i.cause, i.copy_count, i.crossing_bytes) for i in placement.islands] == [
        (2, "CUDA has no Atan kernel.", 2, 8000),
        (1, "CUDA has no Hardmax kernel.", 2, 8000),
    ]
    assert [(island.start, island.end) for island in placement.islands] == [(1, 2), (4, 4)]


def test_bytes_follow_the_first_scenario_through_computed_shapes(tmp_path, shared_worker):
    body = "s = Shape(x) t = Mul(s, s) m = ReduceMax(x) a = Expand(m, t) b = Atan(a) y = Neg(b)"
    evidence = reviewed(tiny(body), tmp_path, shared_worker)
    rows, columns = evidence.measurements.scenarios[0].shapes["x"]
    sizes = [copy.byte_count for copy in evidence.placement["cuda"].copies]
    assert sizes == [4 * (rows * columns) ** 2] * 2


def test_a_dragged_node_names_the_node_to_blame(tmp_path, shared_worker):
    body = "s = Shape(x) a = ConstantOfShape(s) y = Tanh(a)"
    evidence = reviewed(tiny(body, opset=20), tmp_path, shared_worker)
    root, dragged = evidence.placement["directml"].cpu_nodes
    assert (root.reason, dragged.reason, dragged.dragged_by) == ("opset", "dragged", root.name)


def test_a_shape_node_without_a_kernel_is_real_fallback(tmp_path, shared_worker):
    model = tiny("a = Neg(x) s = Shape(a) y = Expand(half, s)", opset=21)
    placement = reviewed(model, tmp_path, shared_worker, ort="1.22.0").placement["cuda"]
    assert [(node.op_type, node.reason) for node in placement.cpu_nodes] == [("Shape", "opset")]


def test_an_opset_and_a_release_each_cure_a_missing_version(tmp_path, shared_worker):
    model = tiny(CONV, x=IMAGE, opset=22)
    placement = reviewed(model, tmp_path, shared_worker, ort="1.22.0").placement["cuda"]
    assert cures(placement) == {"opset": ("21", 0, 0), "release": ("1.24.4", 0, 0)}
    rows = {row.ort_version: (row.loads, row.fallback_count) for row in placement.by_release}
    assert (rows["1.20.2"][0], rows["1.22.0"], rows["1.32.0"]) == (False, (True, 1), (True, 0))


def test_no_opset_is_offered_that_lacks_one_of_the_operators(tmp_path, shared_worker):
    body = "a = Conv(x, kernel) y = TensorScatter(a, a)"
    evidence = reviewed(tiny(body, x=IMAGE, opset=24), tmp_path, shared_worker)
    assert "opset" in evidence.placement["directml"].reason_counts
    assert "opset" not in cures(evidence.placement["directml"])


def test_a_float_model_cures_quantized_nodes(tmp_path, shared_worker):
    placement = reviewed(tiny(QUANTIZED), tmp_path, shared_worker).placement["cuda"]
    assert cures(placement) == {"float-model": ("", 0, 0)}


def test_the_fixed_shape_cure_agrees_with_the_fixed_model(tmp_path, shared_worker):
    body = """s = Shape(x) r = Gather(s, first) n = Cast<to=1>(r) a = Neg(x) d = Div(a, n)
        b = Atan(d) y = Neg(b)"""
    free = reviewed(tiny(body), tmp_path, shared_worker).placement["cuda"]
    fixed = reviewed(tiny(body, x="float[2,4]"), tmp_path, shared_worker).placement["cuda"]
    assert len(fixed.cpu_nodes) < len(free.cpu_nodes)
    assert cures(free)["fixed-shape"] == ("", len(fixed.cpu_nodes), fixed.memcpy_count)


@pytest.mark.parametrize(
    ("body", "x", "expected"),
    [
        ("a = Neg(x) y = Tanh(a)", "float[N,4]", (2, 0, 2)),
        ("a = Neg(x) y = Tanh(a)", "float[2,4]", (2, 2, None)),
        ("a = Neg(x) b = NonZero(a) y = Cast<to=1>(b)", "float[N,4]", (3, 0, 1)),
        ("s = Shape(x) a = Expand(half, s) y = Add(a, x)", "float[N,4]", (3, 0, 3)),
    ],
)
def test_directml_fuses_only_nodes_of_known_shape(body, x, expected, tmp_path, shared_worker):
    fusion = reviewed(tiny(body, x=x), tmp_path, shared_worker).placement["directml"].fusion
    assert (fusion.node_count, fusion.fusable, fusion.fusable_when_fixed) == expected


def test_it_is_exact_only_for_the_runtimes_own_release(tmp_path, shared_worker):
    own = shared_worker.info.ort_version
    other = "1.20.2" if release_of(own) != (1, 20) else "1.22.0"
    exact = reviewed(tiny("y = Neg(x)"), tmp_path, shared_worker, ort=own).placement["cuda"]
    loose = reviewed(tiny("y = Neg(x)"), tmp_path, shared_worker, ort=other).placement["cuda"]
    assert exact.exact == any(
        release_of(r.ort_version) == release_of(own) for r in exact.by_release
    )
    assert not loose.exact
    assert f"`--ort {other[:4]}`" in loose.note


def test_directml_is_reviewed_at_its_last_release(tmp_path, shared_worker):
    placement = reviewed(tiny("y = Neg(x)"), tmp_path, shared_worker).placement["directml"]
    assert (placement.ort_version, placement.exact) == ("1.24.4", False)
    assert "`--ort 1.24`" in placement.note


def test_without_a_runtime_it_folds_the_files_graph_and_says_so(tmp_path):
    model = tiny("a = Atan(row) b = Acos(x) y = Add(a, b)")
    placement = reviewed(model, tmp_path, None).placement["cuda"]
    assert [node.op_type for node in placement.cpu_nodes] == ["Acos"]
    assert not placement.exact
    assert "file's own graph" in placement.note


def test_a_model_that_only_cuda_can_run_is_still_placed(tmp_path, shared_worker):
    model = tiny("y = Conv(x, x)", x="double[4,4,3,3]", y="double")
    evidence = reviewed(model, tmp_path, shared_worker)
    assert evidence.load_failure
    assert [node.reason for node in evidence.missing_kernels] == ["type"]
    assert evidence.placement["cuda"].cpu_nodes == []
    assert "cannot load" in evidence.placement["cuda"].note


@pytest.mark.parametrize(("ort", "on_cpu"), [("1.10", ["Neg"]), ("1.12", [])])
def test_old_directml_has_an_opset_limit(ort, on_cpu, tmp_path):
    placement = reviewed(tiny("y = Neg(x)", opset=13), tmp_path, None, ort=ort).placement[
        "directml"
    ]
    assert [node.op_type for node in placement.cpu_nodes] == on_cpu
    assert (placement.ort_version, placement.exact) == (ort, False)


def test_what_cannot_be_predicted_is_not_checked(tmp_path):
    path = save(tiny("y = Neg(x)", opset=26), tmp_path)
    report = diagnose(path, static=True, providers=("tensorrt", "directml", "cuda"))
    assert list(report.placement) == ["cuda"]
    assert [gap.provider for gap in report.not_checked] == ["tensorrt", "directml", None]


def test_a_long_chain_needs_no_recursion(tmp_path):
    body = " ".join(f"t{n + 1} = Atan(t{n})" for n in range(3000))
    model = tiny(f"t0 = Neg(x) {body} y = Neg(t3000)")
    placement = reviewed(model, tmp_path, None, providers=("cuda",)).placement["cuda"]
    assert [(len(island.nodes), island.copy_count) for island in placement.islands] == [(3000, 2)]
