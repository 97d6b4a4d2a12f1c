from ortdoctor.placement.measured import measured_placement
from tests.support.placement import reviewed, tiny

BODY = "a = Neg(x) b = Atan(a) s = Shape(b) t = Mul(s, s) y = Expand(b, t)"


def reasons(placement):
    return [(node.op_type, node.reason) for node in placement.cpu_nodes]


def test_without_a_graph_only_a_missing_operator_is_explained():
    placement = measured_placement("cuda", None, [("a", "Atan"), ("b", "Gather")], 2)
    assert reasons(placement) == [("Atan", "no-kernel"), ("Gather", "unknown")]
    assert (placement.basis, placement.memcpy_count, placement.islands) == ("measured", 2, [])


def test_a_provider_without_a_table_gets_islands_from_the_graph(tmp_path, shared_worker):
    graph = reviewed(tiny(BODY), tmp_path, shared_worker).optimized
    on_cpu = [(node.name, node.op_type) for node in graph.nodes if node.op_type in ("Atan", "Mul")]
    placement = measured_placement("webgpu", "1.32.0", on_cpu, 2, graph=graph)
    assert reasons(placement) == [("Atan", "unknown"), ("Mul", "shape-arithmetic")]
    assert [island.copy_count for island in placement.islands] == [2, 0]
    assert [copy.direction for copy in placement.copies] == ["to-host", "to-device"]


def test_unnamed_nodes_pair_up_with_the_prediction(tmp_path, shared_worker):
    evidence = reviewed(tiny(BODY), tmp_path, shared_worker)
    predicted = evidence.placement["cuda"]
    logged = [("", "Atan"), ("", "Mul")]
    placement = measured_placement("cuda", "1.32.0", logged, 2, graph=evidence.optimized)
    assert placement.cpu_nodes == predicted.cpu_nodes


def test_the_measured_count_wins_over_the_derived_copies(tmp_path, shared_worker):
    graph = reviewed(tiny(BODY), tmp_path, shared_worker).optimized
    placement = measured_placement("cuda", "1.32.0", [("", "Atan")], 7, graph=graph)
    assert (placement.memcpy_count, placement.copies) == (7, [])
