"""Right gradients that are hard to confirm, and wrong ones that are hard to catch.

Each function takes a namespace and one array. A fault is planted in the gradient on its way out.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

HALVES = ("float16", "bfloat16")
FULL = ("float32", "float64")
COMPLEX = ("complex64", "complex128")
REAL = HALVES + FULL
ALL = REAL + COMPLEX


class Entry(NamedTuple):
    name: str
    function: Callable[[Any, Any], Any]
    values: np.ndarray
    eltype: str
    fault: Callable[[Any, Any], Any] | None = None


def softmax(xp: Any, x: Any) -> Any:
    weights = xp.exp(x - xp.max(x))
    return weights / xp.sum(weights)


def relu(xp: Any, x: Any) -> Any:
    return xp.where(x > 0, x, 0 * x)


def gram(xp: Any, x: Any) -> Any:
    return xp.reshape(x, (4, -1)) @ xp.reshape(x, (-1, 4))


def standardise(xp: Any, x: Any) -> Any:
    centred = x - xp.mean(x)
    return centred / xp.sqrt(xp.mean(centred * centred) + 1e-3)


def through_single(xp: Any, x: Any) -> Any:
    return x + xp.astype(standardise(xp, xp.astype(x, xp.float32)), x.dtype)


# A name, the function, the inputs as (low, high, count) or as a list, and the eltypes.
RIGHT: list[tuple[str, Callable[[Any, Any], Any], Any, tuple[str, ...]]] = [
    ("sine", lambda xp, x: xp.sin(x), (-2, 2, 12), ALL),
    ("matrix product", gram, (-2, 2, 256), ALL),
    ("long sum", lambda xp, x: xp.sum(x * x), (-1, 1, 4000), ALL),
    ("running sum", lambda xp, x: xp.cumsum(x, axis=0), (-1, 1, 200), ALL),
    ("softmax", softmax, (-8, 8, 30), REAL),
    ("standardise", standardise, (-2, 2, 40), REAL),
    ("single inside", through_single, (-2, 2, 16), REAL),
    ("abs at 0", lambda xp, x: xp.abs(x), [0, 1, -2, 0], ALL),
    ("relu at 0", relu, [0, 0, 1, -1, 0], REAL),
    ("relu beside 0", relu, [1e-7, -1e-7, 3e-5, -1e-12], FULL),
    ("two relus", lambda xp, x: xp.stack([relu(xp, x), relu(xp, -x)]), [0, 0, 0, 1], REAL),
    ("many kinks", lambda xp, x: xp.sum(xp.abs(x)), [0, 1.5, 0, -1] * 100, REAL),
    ("tied maximum", lambda xp, x: xp.max(x), [3, 1, 3, 3], REAL),
    ("tied sort", lambda xp, x: xp.sort(x), [1, 2, 1, 1, 2, 0, 1], REAL),
    ("tied median", lambda xp, x: xp.sort(x)[3] + xp.sum(x), [1] * 7, REAL),
    ("clip at its ends", lambda xp, x: xp.clip(x, -1, 1), [-1, 1, 0.5, 2], REAL),
    ("floor at whole numbers", lambda xp, x: xp.floor(x) + x, [0, 1, 2.5, -3], REAL),
    ("root at 0", lambda xp, x: xp.sqrt(x), [0, 1, 4], REAL),
    ("power at 0", lambda xp, x: x**1.5, [0, 1, 4], REAL),
    ("cube at 0", lambda xp, x: x * x * x, [0, 0], ALL),
    ("branch cut", lambda xp, x: xp.log(x), [-2, -0.5], COMPLEX),
    ("pole of 1/x", lambda xp, x: 1 / x, [1e-9, -3e-7, 1e-15, 1], FULL + COMPLEX),
    ("pole of tan", lambda xp, x: xp.tan(x), [1.5707, 1.56, -1.57079], FULL),
    ("pole at 1", lambda xp, x: 1 / (1 - x), [0.98, 1.02, 0.99], ALL),
    ("log over 60 decades", lambda xp, x: xp.log(x), np.logspace(-30, 30, 25), FULL),
    ("large inputs", lambda xp, x: x * x, (1e15, 1e16, 8), ("bfloat16", *FULL, *COMPLEX)),
    ("tiny inputs", lambda xp, x: x * x, (1e-16, 1e-15, 8), ("bfloat16", *FULL, *COMPLEX)),
    ("exp of tiny inputs", lambda xp, x: xp.exp(x), (1e-20, 1e-19, 6), ALL),
    ("exp over a wide range", lambda xp, x: xp.exp(x), (-60, 60, 30), FULL),
    ("sine of large inputs", lambda xp, x: xp.sin(x), (1e6, 1e7, 6), FULL),
    ("saturated tanh", lambda xp, x: xp.tanh(x), (-25, 25, 40), REAL),
    ("wholly saturated tanh", lambda xp, x: xp.tanh(x), (8, 14, 6), REAL),
    ("shifted tanh", lambda xp, x: xp.tanh(x + 8), (-6, 3, 12), REAL),
    ("saturated softplus", lambda xp, x: xp.log(1 + xp.exp(x)), (-50, 8, 30), REAL),
    ("saturated softmax", softmax, [40, 0, -40, 5], REAL),
    ("oscillation", lambda xp, x: xp.sin(1000 * x), (-1, 1, 8), FULL),
    ("fast oscillation", lambda xp, x: xp.sin(2.0**22 * x), (-1, 1, 8), FULL),
    ("oscillation in half", lambda xp, x: xp.sin(50 * x), (-1, 1, 8), HALVES),
    ("ripple", lambda xp, x: x + xp.sin(2.0**20 * x) / 2.0**20, (-1, 1, 6), FULL),
    ("offset", lambda xp, x: (x + 1000) - 1000, (-2, 2, 8), ALL),
    ("large offset", lambda xp, x: x * x + 1e9, (-2, 2, 8), FULL),
    ("one less cosine", lambda xp, x: 1 - xp.cos(x), (1e-4, 1e-3, 6), REAL),
    ("difference of roots", lambda xp, x: xp.sqrt(x * x + 1) - x, (20, 200, 6), REAL),
    ("naive variance", lambda xp, x: xp.mean(x * x) - xp.mean(x) ** 2, (99, 101, 20), FULL),
    ("zero: sum of softmax", lambda xp, x: xp.sum(softmax(xp, x)), (-2, 2, 8), REAL),
    ("zero: centred sum", lambda xp, x: xp.sum(x - xp.mean(x)), (-2, 2, 7), ALL),
    ("zero: identity", lambda xp, x: xp.sin(x) ** 2 + xp.cos(x) ** 2, (-1, 1, 8), ALL),
    ("zero: quotient", lambda xp, x: x / x - 1, (0.5, 2, 8), ALL),
]


def slightly(xp: Any, gradient: Any) -> Any:
    """0.1% too large, or 10% in half precision."""
    return gradient * (1.1 if "float16" in str(gradient.dtype) else 1.001)


def at_one(fault: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    return lambda xp, g: xp.where(xp.arange(g.shape[0]) == 2, fault(xp, g), g)


def below_double(fault: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    return lambda xp, g: g if str(g.dtype).endswith(("float64", "complex128")) else fault(xp, g)


NARROW = (*HALVES, "float32", "complex64")
FAULTS = [
    ("slightly large", slightly, ALL),
    ("one slightly large", at_one(slightly), ALL),
    ("slightly large below double", below_double(slightly), NARROW),
    ("one slightly large below double", below_double(at_one(slightly)), NARROW),
    ("sign", lambda xp, g: -g, ALL),
    ("one dropped", at_one(lambda xp, g: 0 * g), ALL),
    ("dropped below double", below_double(lambda xp, g: 0 * g), NARROW),
    ("one NaN", at_one(lambda xp, g: g * float("nan")), ALL),
    ("reversed", lambda xp, g: xp.flip(g), ALL),
    ("conjugate", lambda xp, g: xp.conj(g), COMPLEX),
    ("lost imaginary part", lambda xp, g: (g + xp.conj(g)) / 2, COMPLEX),
]
HOSTS: list[tuple[str, Callable[[Any, Any], Any], Any, tuple[str, ...]]] = [
    ("exp", lambda xp, x: xp.exp(x), (-2, 2, 12), ALL),
    ("sum of cubes", lambda xp, x: xp.sum(x * x * x), (0.5, 2, 300), ALL),
    ("matrix product", gram, (0.5, 2, 16), ALL),
    ("scaled down", lambda xp, x: 1e-12 * xp.exp(x), (-2, 2, 8), ("bfloat16", *FULL, *COMPLEX)),
    ("scaled up", lambda xp, x: 1e12 * xp.exp(x), (-2, 2, 8), ("bfloat16", *FULL, *COMPLEX)),
    ("tiny inputs", lambda xp, x: xp.log(x), (1e-12, 1e-11, 8), FULL + COMPLEX),
    ("wide range", lambda xp, x: xp.exp(x), np.linspace(-30, 30, 12), FULL),
    ("beside kinks", lambda xp, x: xp.abs(x) + x * x, [0, 0, 1.5, -1, 0, 2], REAL),
]
# A name, the function, the inputs, and a fault that shows only at a kink.
AT_KINKS = [
    (
        "steep abs",
        lambda xp, x: xp.maximum(x, -x),  # JAX's own abs has a slope of 1 at 0
        [0, 1, -1],
        lambda xp, g: xp.where(g == 0, 3 + g, g),
    ),
    (
        "ties unshared",
        lambda xp, x: xp.max(x),
        [3, 1, 3],
        lambda xp, g: 0 * g + xp.sum(g) * (g != 0),
    ),
]


def entries(seed: int) -> Iterator[Entry]:
    rng = np.random.default_rng(seed)

    def drawn(recipe: Any, eltype: str) -> np.ndarray:
        if not isinstance(recipe, tuple):
            return np.array(recipe, float)
        return rng.uniform(*recipe) + (1j * rng.uniform(*recipe) if eltype in COMPLEX else 0)

    for name, function, recipe, eltypes in RIGHT:
        for eltype in eltypes:
            yield Entry(name, function, drawn(recipe, eltype), eltype)
    for name, function, recipe, eltypes in HOSTS:
        for kind, fault, where in FAULTS:
            for eltype in (eltype for eltype in eltypes if eltype in where):
                yield Entry(f"{name}: {kind}", function, drawn(recipe, eltype), eltype, fault)
    for name, function, recipe, fault in AT_KINKS:
        for eltype in REAL:
            yield Entry(name, function, drawn(recipe, eltype), eltype, fault)
