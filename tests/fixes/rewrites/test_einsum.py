import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.models import noise, parse
from tests.support.rewriting import (
    assert_left_alone,
    assert_rewritten,
    declare,
    operators,
    result,
)

SIZES = {"b": 2, "h": 3, "s": 4, "t": 5, "i": 6, "o": 7, "k": 6, "*": 2}


def einsum(equation, weights=None, **sizes):
    """Each `...` stands for two axes. The input at position `weights` is constant."""
    terms = equation.replace(" ", "").split("->")[0].replace("...", "**").split(",")
    shapes = {f"x{n}": [SIZES[label] for label in term] for n, term in enumerate(terms)} | sizes
    constants = {name: noise(*shape) for name, shape in shapes.items() if name == f"x{weights}"}
    inputs = ", ".join(declare(name, *shapes[name]) for name in shapes if name not in constants)
    rank = np.einsum(equation, *map(np.ones, shapes.values())).ndim
    body = f'y = Einsum<equation = "{equation}">({", ".join(shapes)})'
    return parse(f"g({inputs}) => ({result(rank)}) {{ {body} }}", **constants)


@st.composite
def equations(draw):
    terms = draw(
        st.sampled_from(["bsi,oi,bso", "bhsi,bhti,bhst", "bsi,ihk,bshk", "bshk,hko,bso", "i,io,o"])
    )
    left, right, output = ("".join(draw(st.permutations(term))) for term in terms.split(","))
    return f"{left},{right}->{output}"


@given(equation=equations(), weights=st.sampled_from([None, 0, 1]))
def test_a_product_in_any_order_becomes_a_matmul(equation, weights):
    assert "Einsum" not in operators(
        assert_rewritten("einsum-to-matmul", einsum(equation, weights))
    )


@pytest.mark.parametrize("equation", ["...i,io->...o", "...si,...ti->...st", "ti, is", "...i,oi"])
def test_an_ellipsis_or_an_implied_output_is_understood(equation):
    assert_rewritten("einsum-to-matmul", einsum(equation))


@pytest.mark.parametrize(
    "model",
    [
        einsum("ii,io->o"),
        einsum("si,io->o"),
        einsum("s,t->st"),
        einsum("si,io,ot->st"),
        einsum("si,io->so", x0=[4, 1]),
    ],
)
def test_near_misses_are_left_alone(model):
    assert_left_alone("einsum-to-matmul", model)
