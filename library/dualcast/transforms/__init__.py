"""Reverse mode, forward mode and jit, each an interpreter of primitives."""

from dualcast.transforms.control import checkpoint, custom_vjp, stop_gradient
from dualcast.transforms.gradients import grad, jvp, value_and_grad, vjp
from dualcast.transforms.jacobians import hessian, jacobian
from dualcast.transforms.jit import jit

__all__ = [
    "checkpoint",
    "custom_vjp",
    "grad",
    "hessian",
    "jacobian",
    "jit",
    "jvp",
    "stop_gradient",
    "value_and_grad",
    "vjp",
]
