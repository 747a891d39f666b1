"""Gradients work in device, unified and pinned host memory, and through moves between them."""

import numpy as np
import pytest

import dualcast as dc
import gradmatrix as gm

KINDS = ["device", "unified", "host"]


@pytest.mark.parametrize("memory", KINDS)
@gm.case(gm.array(6), stacks=["dualcast"], reference=lambda x, **_: np.sin(x) * x)
def through_another_memory_kind(x, memory):
    moved = dc.to_device(x, x.device, memory=memory)
    assert moved.memory == memory
    return dc.sin(moved) * x


@gm.case(gm.array(6), stacks=["dualcast"], reference=lambda x: np.exp(x) * x)
def through_the_host_and_back(x):
    on_host = dc.exp(dc.to_device(x, "cpu"))
    return dc.to_device(on_host, x.device, memory=x.memory) * x


@gm.case(gm.array(6), stacks=["dualcast"], reference=lambda x: 2 * x)
def gradient_lives_with_its_input(x):
    gradient = dc.grad(lambda x: dc.sum(dc.abs(x) ** 2))(x)
    assert (gradient.device, gradient.memory, gradient.dtype) == (x.device, x.memory, x.dtype)
    return gradient


@gm.case(gm.array((64, 64)), stacks=["dualcast"], order=0, value=np.ones((64, 64)))
def gradient_of_sum_is_never_allocated(x):
    events = []
    with dc.observe(events.append):
        gradient = dc.grad(lambda x: dc.real(dc.sum(x)))(x)
    assert all(event.bytes < x.nbytes for event in events if event.kind == "allocation")
    return gradient
