from hypothesis import given
from hypothesis import strategies as st

from tests.support.models import noise, parse
from tests.support.rewriting import assert_left_alone, assert_rewritten, with_overridable


def layer(**extra):
    text = "g(float[n, 4] x) => (float[n, 4] y) { h = MatMul(x, w)  y = Add(h, b) }"
    return parse(text, w=noise(4, 4), b=noise(4), **extra)


@given(listed=st.sets(st.sampled_from("wb"), min_size=1))
def test_weights_leave_the_inputs(listed):
    model = layer()
    for name in sorted(listed):
        with_overridable(model, name)
    rewritten = assert_rewritten("constant-initializers", model)
    assert [info.name for info in rewritten.graph.input] == ["x"]


def test_the_listing_that_ir_3_demands_stays():
    model = with_overridable(with_overridable(layer(), "w"), "b")
    model.ir_version = 3
    assert_left_alone("constant-initializers", model)


@given(spare=st.sets(st.sampled_from("pqr"), min_size=1))
def test_unread_initializers_go(spare):
    rewritten = assert_rewritten("unused-initializers", layer(**dict.fromkeys(spare, noise(2))))
    assert [tensor.name for tensor in rewritten.graph.initializer] == ["w", "b"]


def test_an_initializer_that_is_an_input_an_output_or_read_in_a_branch_stays():
    text = """g(bool flag) => (float[2] y, float[2] shown) {
        y = If(flag) <then_branch = yes() => (float[2] a) { a = Relu(inner) },
                      else_branch = no() => (float[2] b) { b = Neg(inner) }> }"""
    model = parse(text, inner=noise(2), shown=noise(2), listed=noise(2))
    assert_left_alone("unused-initializers", with_overridable(model, "listed"))
