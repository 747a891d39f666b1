import itertools

import numpy as np
import pytest

from dualcast.scalar import dtypes

ELTYPES = [
    np.dtype(code)
    for code in ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16"]
]


@pytest.mark.skipif(np.__version__ < "2", reason="NumPy 2 is the reference")
def test_promotion_is_that_of_numpy_2():
    for triple in itertools.product(ELTYPES, repeat=3):
        assert dtypes.promote(*triple) == np.result_type(*triple), triple
    for dtype, number in itertools.product(ELTYPES, [True, 1, 1.0, 1j]):
        assert dtypes.promote(dtype, type(number)) == np.result_type(dtype, number)


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        ("float16", "float32"),
        ("int8", "bfloat16"),
        ("int16", "float32"),
        ("complex64", "complex64"),
    ],
)
def test_bfloat16_promotes_as_float16_does(other, expected):
    assert dtypes.promote(dtypes.bfloat16(), np.dtype(other)).name == expected


@pytest.mark.parametrize("spec", [str, object, "datetime64[s]", np.longdouble])
def test_other_eltypes_are_refused(spec):
    if np.dtype(spec) != np.float64:
        with pytest.raises(TypeError, match="no eltype"):
            dtypes.as_dtype(spec)
