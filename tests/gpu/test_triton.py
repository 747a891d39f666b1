"""A Triton kernel, which computes in float32 and cannot run on the CPU, is judged in bfloat16."""

import pytest

import gradmatrix as gm
from support.judging import kinds, verdict

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.parametrize("reference", [lambda x: x.softmax(-1), None], ids=["given", "absent"]),
]
SHAPE = (6, 37)


def judged(summed, **options):
    pytest.importorskip("triton")
    from support.triton_softmax import Softmax

    return verdict(
        lambda x: Softmax.apply(x, summed),
        gm.array(SHAPE, low=-3, high=3),
        stack="torch",
        device="cuda",
        eltype="bfloat16",
        **options,
    )


def test_a_right_kernel_passes(reference):
    found = judged(SHAPE[1], reference=reference)

    assert (found.status, kinds(found)) == ("pass", [])


def test_a_backward_kernel_that_stops_at_32_columns_fails(reference):
    found = judged(32, reference=reference)

    assert (found.status, kinds(found)) == ("fail", ["gradient-mismatch"])
