import math

import numpy as np
import pytest

import dualcast as dc


def test_partials_follow_each_direction():
    x, y = dc.Dual(2.0, 1.0, 0.0), dc.Dual(3.0, 0.0, 1.0)
    result = x * y + np.sin(x) / 2
    assert result.value == 6 + math.sin(2) / 2
    assert result.partials == (3 + math.cos(2) / 2, 2)


def test_duals_nest_for_second_derivatives():
    cube = dc.Dual(dc.Dual(2.0, 1.0), 1.0) ** 3
    assert cube.partials[0].partials == (12,)


def test_a_direction_that_stands_still_adds_nothing_at_a_pole():
    assert dc.sqrt(dc.Dual(0.0, 1.0, 0.0)).partials == (math.inf, 0)


def test_comparisons_look_at_values():
    assert dc.Dual(1.0, 5.0) < 2
    assert max(dc.Dual(1.0, 5.0), dc.Dual(2.0, 7.0)).partials == (7,)


def test_numpy_eltypes_are_kept():
    result = dc.exp(dc.Dual(np.float32(1), np.float32(1))) * 2.0
    assert (result.value.dtype, result.partials[0].dtype) == (np.float32, np.float32)


@pytest.mark.parametrize("lose", [float, complex, math.exp])
def test_partials_are_never_dropped_silently(lose):
    with pytest.raises(TypeError, match=r"dc\.complex"):
        lose(dc.Dual(1.0, 1.0))


def test_unequal_numbers_of_partials_are_refused():
    with pytest.raises(ValueError, match="numbers of partials"):
        dc.Dual(1.0, 1.0) + dc.Dual(1.0, 1.0, 0.0)
