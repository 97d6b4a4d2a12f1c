import pytest

import ortdoctor
from ortdoctor.checks.evidence import Evidence
from ortdoctor.checks.judge import judge
from ortdoctor.placement.measured import measured_placement
from tests.support import field
from tests.support.judging import fired
from tests.support.models import noise, parse, save
from tests.support.placement import BRANCH, IMAGE, QUANTIZED, reviewed, tiny

CONV = "a = Neg(x) b = Conv<pads=[1,1,1,1]>(a, kernel) y = Neg(b)"
ATAN = "a = Neg(x) b = Atan(a) y = Neg(b)"


@pytest.fixture
def review(tmp_path, shared_worker):
    def on(provider, model, **options):
        providers = (provider,) if provider else ()
        return reviewed(model, tmp_path, shared_worker, providers=providers, **options)

    return on


def warnings(evidence):
    return [finding.rule for finding in judge(evidence) if finding.severity != "note"]


def logged(provider, op_types, memcpy_count):
    nodes = [(f"n{index}", op_type) for index, op_type in enumerate(op_types)]
    return Evidence(placement={provider: measured_placement(provider, None, nodes, memcpy_count)})


def test_a_model_that_the_gpu_takes_whole_gets_no_finding(review):
    evidence = review(None, tiny(CONV, x="float[1,4,8,8]"))
    assert [finding.rule for finding in judge(evidence) if finding.provider] == []


def test_real_fallback_is_one_warning_with_its_cost(review):
    evidence = review("cuda", tiny(ATAN, x="float[250,4]"))
    assert warnings(evidence) == ["cpu-fallback"]
    assert fired("cpu-fallback", evidence).message == (
        "CUDA leaves 1 Atan on the CPU. That adds 2 copies between host and GPU (8 kB per run)."
    )


def test_a_node_that_the_cpu_cannot_run_either_is_no_fallback(review):
    model = parse("g (float[2] x) => (float[2] y) { y = my.Op(x) }", imports={"my": 1})
    assert warnings(review(None, model)) == ["missing-kernel"]


def test_shape_arithmetic_is_a_note(review):
    evidence = review("cuda", tiny("s = Shape(x) t = Mul(s, s) y = Expand(half, t)"))
    assert fired("cpu-fallback", evidence).severity == "note"
    assert warnings(evidence) == []


def test_heavy_fallback_ranks_first(review):
    evidence = review(None, tiny(f"{CONV[:-10]} y = Atan(b)", x=IMAGE, opset=22))
    ranked = [(f.rule, f.provider) for f in judge(evidence) if f.rule.endswith("-fallback")]
    assert ranked == [("opset-fallback", "directml"), ("cpu-fallback", "cuda")]


@pytest.mark.parametrize(("provider", "severity"), [(None, "note"), ("cuda", "warning")])
def test_a_classical_model_is_warned_about_only_on_request(provider, severity, review):
    findings = judge(review(provider, field.zipmap_output()))
    assert {f.severity for f in findings if f.rule == "cpu-fallback"} == {severity}


def test_opset_fallback_names_the_highest_opset_and_the_command(review):
    evidence = review("directml", tiny(CONV, x="float[1,4,8,8]", opset=23))
    finding = fired("opset-fallback", evidence)
    assert warnings(evidence) == ["opset-fallback"]
    assert "Opset 21 is the highest" in finding.message
    assert "--opset 21" in " ".join(finding.remedy.command)
    assert not fired("opset-fallback", review("directml", tiny(CONV, x=IMAGE, opset=21)))


@pytest.mark.parametrize(
    ("node", "opset"),
    [
        ("Gelu(a)", 20),
        ("RMSNormalization(a, scale)", 23),
        ("Attention(a, a, a)", 23),
        ("RotaryEmbedding(a, turn, turn)", 23),
    ],
)
def test_an_operator_without_a_kernel_is_cured_by_an_opset_that_spells_it_out(
    node, opset, review, tmp_path
):
    graph = f"g (float[1,2,3,4] x) => (float[1,2,3,4] y) {{ a = Neg(x) b = {node} y = Neg(b) }}"
    weights = {"scale": noise(4), "turn": noise(1, 3, 2)}
    model, output = parse(graph, opset=opset, **weights), tmp_path / "lower.onnx"
    command = fired("cpu-fallback", review("directml", model)).remedy.command
    target = int(command[command.index("--opset") + 1])
    assert opset - 2 <= target < opset
    done = ortdoctor.fix(save(model, tmp_path), output, opset=target, rewrites=False, budget=1)
    assert done.verdict.endswith("its copies go from 2 to 0 on DirectML.")
    assert [f.rule for f in done.findings if f.provider == "directml"] == []


@pytest.mark.parametrize(("width", "severity"), [(4, "note"), (100_000, "warning")])
def test_a_filler_made_on_the_cpu_is_a_warning_only_if_it_is_large(width, severity, tmp_path):
    graph = f"""g (float[N,{width}] x) => (float[N,{width}] y) {{
        a = Neg(x) s = Shape(a) z = ConstantOfShape(s) y = Max(a, z) }}"""
    report = ortdoctor.diagnose(save(parse(graph, opset=20), tmp_path), static=True)
    assert [f.severity for f in report.findings if f.rule == "opset-fallback"] == [severity]


def test_a_kernel_for_other_types_is_named(review):
    model = tiny("a = Cast<to = 6>(x) y = ArgMax(a)", y="int64")
    finding = fired("cpu-fallback", review("cuda", model))
    assert "float32" in finding.details[0].partition("It has one for")[2]
    assert "in a type" in finding.remedy.advice


def test_a_cure_that_trades_a_light_node_for_more_copies_is_not_offered(review):
    graph = """g (float[N,4] x, int64[N,4] i) => (float[N,4] y) {
        a = Neg(x) s = Shape(a) z = ConstantOfShape(s)
        b = ScatterElements<reduction = "add">(z, i, a) y = Neg(b) }"""
    placement = review("directml", parse(graph, opset=20)).placement["directml"]
    assert all(cure.memcpy_count <= placement.memcpy_count for cure in placement.cures)


@pytest.mark.parametrize(("provider", "severity"), [(None, "note"), ("directml", "error")])
def test_an_opset_that_no_directml_package_loads(provider, severity, review):
    finding = fired("opset-fallback", review(provider, tiny("y = Neg(x)", opset=26)))
    assert (finding.severity, finding.provider) == (severity, "directml")


def test_quantized_nodes_are_one_warning_on_cuda_and_none_on_directml(review):
    evidence = review("cuda", tiny(QUANTIZED))
    assert warnings(evidence) == ["quantized-on-gpu"]
    assert "from 3 to 0" in fired("quantized-on-gpu", evidence).remedy.advice
    assert not fired("quantized-on-gpu", review("directml", tiny(QUANTIZED)))


def test_quantize_pairs_on_cuda_are_a_note(review):
    model = tiny("q = QuantizeLinear(x, half) d = DequantizeLinear(q, half) y = Tanh(d)")
    assert fired("quantized-on-gpu", review("cuda", model)).severity == "note"


def test_one_small_copy_is_a_note_that_names_its_reader(review):
    finding = fired("host-device-copies", review("cuda", tiny(BRANCH)))
    assert (finding.severity, finding.extent) == ("note", 1)
    assert any("1 If" in detail for detail in finding.details)
    assert not fired("host-device-copies", review("cuda", tiny("y = Neg(x)")))


def test_many_copies_of_sizes_are_a_warning_that_fixed_shapes_cure(review):
    layer = """s{0} = Shape(t{0}) r{0} = Gather(s{0}, first) n{0} = Cast<to=1>(r{0})
        t{1} = Div(t{0}, n{0})"""
    layers = " ".join(layer.format(n, n + 1) for n in range(10))
    evidence = review("cuda", tiny(f"t0 = Neg(x) {layers} y = Neg(t10)"))
    finding = fired("host-device-copies", evidence)
    assert warnings(evidence) == ["host-device-copies"]
    assert "from 10 to 0" in finding.remedy.advice
    assert "--freeze" in finding.remedy.command


def test_a_copy_to_the_host_inside_a_loop_is_a_warning(review):
    inner = BRANCH.replace("(x)", "(v)").replace("y = ", "w = ")
    head = "b(int64 i, bool go, float[?,?] v) => (bool again, float[?,?] w)"
    model = tiny(f'y = Loop(nine, "", x) <body = {head} {{ again = Identity(go) {inner} }}>')
    assert fired("host-device-copies", review("cuda", model)).severity == "warning"


@pytest.mark.parametrize(
    ("provider", "op_types", "memcpy_count", "expected"),
    [
        ("cuda", ["Gather", "Concat", "Unsqueeze"], 0, []),
        ("cuda", ["Gather", "Atan"], 30, ["cpu-fallback"]),
        ("cuda", ["DynamicQuantizeLinear", "MatMulInteger", "Cast"], 84, ["quantized-on-gpu"]),
        ("cuda", [], 39, ["host-device-copies"]),
        ("webgpu", ["Hardmax"], 2, ["cpu-fallback"]),
    ],
)
def test_a_log_alone_is_judged(provider, op_types, memcpy_count, expected):
    assert warnings(logged(provider, op_types, memcpy_count)) == expected


@pytest.mark.parametrize(("provider", "severity"), [(None, "note"), ("directml", "warning")])
def test_named_dimensions_get_an_override(provider, severity, review):
    finding = fired("directml-dynamic-shapes", review(provider, tiny(CONV, x=IMAGE)))
    assert finding.severity == severity
    assert list(finding.remedy.config.dimensions) == ["N"]


def test_unnamed_dimensions_must_be_frozen_and_fixed_ones_are_quiet(review):
    finding = fired("directml-dynamic-shapes", review("directml", tiny(CONV, x="float[?,4,8,8]")))
    assert "--freeze" in finding.remedy.command
    assert not fired("directml-dynamic-shapes", review("directml", tiny(CONV, x="float[1,4,8,8]")))


def test_a_masked_assignment_is_a_warning_and_where_is_quiet(review):
    assert (
        fired("data-dependent-shapes", review("cpu", field.nonzero_masking())).severity == "warning"
    )
    assert not fired("data-dependent-shapes", review("cpu", field.nonzero_masking(fixed=True)))


def test_suppression_is_a_note_and_a_spelt_out_range_is_quiet(review):
    detector = parse(
        "g(float[1,N,4] boxes) => (int64[?,3] y) { y = NonMaxSuppression(boxes, scores) }",
        scores=noise(1, 1, 5),
    )
    assert fired("data-dependent-shapes", review("cpu", detector)).severity == "note"
    a_range = tiny("s = Shape(x) a = ConstantOfShape(s) y = NonZero(a)", y="int64")
    assert not fired("data-dependent-shapes", review("cpu", a_range))


def test_cuda_graph_blockers_are_listed_and_shape_arithmetic_is_none(review):
    message = fired("cuda-graph-blockers", review("cuda", tiny(BRANCH))).message
    assert message.endswith("has 1 Memcpy node and control flow (1 If).")
    sizes = tiny("s = Shape(x) t = Mul(s, s) y = Expand(half, t)")
    assert not fired("cuda-graph-blockers", review("cuda", sizes))
