import pytest

from ortdoctor.model.convert import to_graph
from ortdoctor.model.file import open_model
from ortdoctor.placement.predict import predict
from ortdoctor.placement.signatures import signatures_of
from tests.support.models import noise, parse, save
from tests.support.placement import (
    CUDA_CASES,
    DIRECTML_CASES,
    HALVES,
    IMAGE,
    TAKES_SIZES_APART,
    reviewed,
    tiny,
)


@pytest.mark.parametrize(
    ("provider", "version", "case"),
    [
        pytest.param(provider, version, case, id=f"{provider}: {name}")
        for provider, version, cases in (
            ("cuda", "1.32.0", CUDA_CASES),
            ("directml", "1.24.4", DIRECTML_CASES),
        )
        for name, case in cases.items()
    ],
)
def test_nodes_land_where_the_real_provider_puts_them(
    provider, version, case, tmp_path, shared_worker
):
    source = open_model(save(case.model, tmp_path)).skeleton
    placement = predict(shared_worker, source, [provider], version)[provider]
    assert sorted((node.op_type, node.reason) for node in placement.cpu_nodes) == case.reasons
    assert placement.memcpy_count == case.memcpy_count


def test_the_cpu_sessions_casts_and_expansions_are_undone(tmp_path, shared_worker):
    body = """h = Cast<to=10>(x) a = Tanh(h) i = Identity(a) b = Softmax(i) c = HardSwish(b)
        d = Cast<to=1>(c) y = Sigmoid(d)"""
    graph = reviewed(tiny(body), tmp_path, shared_worker).optimized
    assert [(node.op_type, graph.value(node.input(0)).dtype) for node in graph.nodes] == [
        ("Cast", "float32"),
        ("Tanh", "float16"),
        ("Softmax", "float16"),
        ("HardSwish", "float16"),
        ("Cast", "float16"),
        ("Sigmoid", "float32"),
    ]
    assert all(node.input(0) in (*graph.producers, "x") for node in graph.nodes)


def test_an_added_cast_names_the_node_that_needs_it(tmp_path, shared_worker):
    model = tiny("a = Neg(x) b = Atan(a) y = Tanh(b)", x=HALVES, y="float16")
    placement = reviewed(model, tmp_path, shared_worker).placement["cuda"]
    atan, *casts = placement.cpu_nodes
    assert [cast.dragged_by for cast in casts] == [atan.name] * 2
    assert [len(island.nodes) for island in placement.islands] == [3]


def test_types_are_followed_through_operators_that_onnx_does_not_know():
    model = parse(
        """g(float16[N,4] x) => (bool[N,4] y) {
            a = com.microsoft.BiasGelu(x, bias) b = Cast<to=11>(a) c = Neg(b) y = Equal(c, c) }""",
        imports={"com.microsoft": 1},
        bias=noise(4, dtype="float16"),
    )
    signatures = signatures_of(to_graph(model)).values()
    assert [s.outputs for s in signatures] == [("float16",), ("float64",), ("float64",), ("bool",)]


def test_webgpu_reorders_the_sizes_of_a_convolution(tmp_path, shared_worker):
    model = tiny(TAKES_SIZES_APART, x=IMAGE)
    found = reviewed(model, tmp_path, shared_worker, providers=("webgpu",)).placement["webgpu"]
    assert sorted(node.op_type for node in found.cpu_nodes) == ["Concat", "Gather", "Split"]
    assert sorted(found.merged) == ["batch", "rest"]
    assert found.by_release[0].cpu_node_count == 3
