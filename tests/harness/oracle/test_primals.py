"""The value that comes with a derivative."""

import autograd.numpy as anp
import pytest
from autograd.tracer import isbox

import gradmatrix as gm
from support.judging import verdict


@pytest.mark.parametrize("eltype", ["float16", "float32", "float64", "complex64"])
@pytest.mark.parametrize("mode", ["reverse", "forward"])
def test_each_output_that_differentiation_changes_fails(eltype, mode):
    def shifted(x):
        return x * x + isbox(x), 2 * x, x - isbox(x)

    found = verdict(shifted, gm.values([3.0]), eltype=eltype, modes=mode)
    assert [(one.kind, one.check, one.input, one.actual) for one in found.findings] == [
        ("value-mismatch", mode, "output[0]", "10"),
        ("value-mismatch", mode, "output[2]", "2"),
    ]


@pytest.mark.parametrize("eltype", ["float16", "float32", "float64"])
def test_another_algorithm_for_the_same_value_passes(eltype):
    def cancelled(x):
        gap = anp.cosh(x) - anp.sinh(x) if isbox(x) else anp.exp(-x)
        return gap, anp.sum(x) - anp.sum(x[::-1] if isbox(x) else x) + anp.mean(x)

    assert verdict(cancelled, gm.array(40), eltype=eltype).status == "pass"


@pytest.mark.peers
@pytest.mark.parametrize("variant", ["eager", "jit"])
def test_a_custom_vjp_whose_forward_rule_computes_something_else(variant):
    jax = pytest.importorskip("jax")
    square = jax.custom_vjp(lambda x: x * x)
    square.defvjp(lambda x: (x * x / 2, x), lambda x, cotangent: (2 * x * cotangent,))
    options = {"stack": "jax", "eltype": "float32", "variant": variant}
    (finding,) = verdict(lambda x: square(x), gm.values([3.0]), **options).findings
    assert finding.message.startswith("in reverse mode, the value of output[0] is 4.5, expected 9")
