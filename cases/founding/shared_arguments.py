"""A broadcast over shared coefficients has the right gradient, however they are shared."""

import numpy as np
import pytest

import dualcast as dc
import gradmatrix as gm

X = gm.values([2.0])
ANSWERS = {"stacks": ["dualcast"], "value": 19, "order": 2}


def polynomial(x, coefficients):
    return dc.sum(dc.broadcast(dc.evalpoly, x, dc.Ref(coefficients)))


@gm.case(X, gm.values([1, 2, 3.5]), gradient=[[16], [1, 2, 4]], **ANSWERS)
def ref_of_an_array(x, c):
    return polynomial(x, c)


@pytest.mark.parametrize("container", [tuple, list])
@gm.case(X, *map(gm.scalar, [1.0, 2.0, 3.5]), gradient=[[16], 1, 2, 4], **ANSWERS)
def ref_of_python_numbers(x, c0, c1, c2, container):
    return polynomial(x, container([c0, c1, c2]))


@gm.case(X, gm.values([1, 2, 3.5]), gradient=[[16], [1, 2, 4]], **ANSWERS)
def captured_by_a_closure(x, c):
    return dc.sum(dc.broadcast(lambda x: dc.evalpoly(x, c), x))


@pytest.mark.parametrize("container", [tuple, list, dc.asarray], ids=["tuple", "list", "array"])
@gm.case(X, stacks=["dualcast"], order=0, value=(17, [14], [1, 2, 4]))
def integer_coefficients(x, container):
    def loss(x, c):
        return dc.real(polynomial(x, c))

    value, (dx, dc_) = dc.value_and_grad(loss, argnums=(0, 1))(x, container([1, 2, 3]))
    return value, dx, dc.asarray(dc_)


@gm.case(
    gm.array(5),
    gm.array(5, eltype="other"),
    stacks=["dualcast"],
    reference=lambda x, c: np.polynomial.polynomial.polyval(x, c),
)
def five_random_points_and_coefficients(x, c):
    return dc.broadcast(dc.evalpoly, x, dc.Ref(c))


def test_a_bare_tuple_is_refused():
    with pytest.raises(TypeError, match="Ref"):
        dc.broadcast(dc.evalpoly, dc.asarray([2.0]), (1, 2, 3.5))
