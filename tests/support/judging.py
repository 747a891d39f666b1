"""Judge one function in one cell, with no pytest plugin or worker between."""

import gradmatrix as gm
from gradmatrix.cases import case_of
from gradmatrix.worker import stacks
from gradmatrix.worker.oracle import judge


def verdict(
    function, *inputs, stack="autograd", device="cpu", eltype="float64", variant="eager", **options
):
    case = case_of(gm.case(*inputs, stacks=[stack], **options)(function))
    return judge(case, stacks.load(stack), device, eltype, variant)


def kinds(found):
    return [finding.kind for finding in found.findings]


def with_rules(function, vjp, jvp=None):
    """An autograd primitive whose rules are `rule(weights, x)`, in autograd's own convention."""
    from autograd.extend import defjvp, defvjp, primitive

    wrapped = primitive(function)
    defvjp(wrapped, lambda _, x: lambda cotangent: vjp(cotangent, x))
    if jvp:
        defjvp(wrapped, lambda tangent, _, x: jvp(tangent, x))
    return lambda x: wrapped(x)
