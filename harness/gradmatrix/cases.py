"""Cases and their inputs, as plain frozen data."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from numbers import Integral, Number, Real
from typing import Any, TypeVar

import numpy as np

from gradmatrix.results import ELTYPES

EXACT_ELTYPES = ("bool", *(f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64)))
MODES = ("reverse", "forward")
_RELATIVE_ELTYPES = ("same", "real", "complex", "other")
_PAIRS = tuple(f"{one}+{other}" for one in ELTYPES for other in ELTYPES)

F = TypeVar("F", bound=Callable[..., Any])


@dataclass(frozen=True)
class Input:
    """A recipe for one array or number. `make(rng, eltype)` gives its values, not yet rounded."""

    make: Callable[[np.random.Generator, str], Any]
    eltype: str | None = None  # None is "same", except that integers and bools stay as they are
    grad: bool | None = None  # None is on, except for integers and bools
    python: bool = False  # a Python number instead of an array
    name: str | None = None  # in findings; by default, that of the function's parameter

    def __post_init__(self) -> None:
        if self.eltype is not None:
            _choose("eltype", self.eltype, _RELATIVE_ELTYPES + ELTYPES + EXACT_ELTYPES)
        _choose("grad", self.grad, (None, True, False))


def array(
    shape: int | Sequence[int],
    low: float = -2.0,
    high: float = 2.0,
    *,
    grad: bool | None = None,
    eltype: str = "same",
) -> Input:
    """Seeded values from [low, high), the same in every runtime."""
    sizes: Any = tuple(shape) if isinstance(shape, Sequence) else (shape,)
    if not all(isinstance(size, Integral) and int(size) >= 0 for size in sizes):
        raise ValueError(f"shape must be whole numbers, not {shape!r}; for data, use gm.values")
    if not -math.inf < low <= high < math.inf:
        raise ValueError(f"low and high must be finite and in order, not {low!r} and {high!r}")
    return Input(partial(_uniform, sizes, low, high), eltype, grad)


def values(data: Any, *, grad: bool | None = None, eltype: str | None = None) -> Input:
    """Exact values as an array. Integers and bools stay so unless `eltype` is given."""
    exact = _numbers(data, "gm.values needs")
    return Input(lambda rng, eltype: exact, eltype, grad)


def scalar(value: complex, *, grad: bool | None = None, eltype: str | None = None) -> Input:
    """A Python number. An integer or a bool stays so unless `eltype` is given."""
    if not isinstance(value, Number):
        raise TypeError(f"gm.scalar needs a number, not {value!r}; for arrays, use gm.values")
    return replace(values(value, grad=grad, eltype=eltype), python=True)


def draw(
    build: Callable[[np.random.Generator], Any],
    *,
    grad: bool | None = None,
    eltype: str | None = None,
) -> Input:
    """The array that `build(rng)` makes from a seeded NumPy generator."""
    if not callable(build):
        raise TypeError(f"gm.draw needs a function of a NumPy generator, not {build!r}")
    return Input(lambda rng, eltype: _numbers(build(rng), "gm.draw must build"), eltype, grad)


@dataclass(frozen=True, eq=False)
class Case:
    function: Callable[..., Any]
    inputs: tuple[Any, ...]
    name: str
    portable: bool = False  # the function's first parameter is `xp`
    fixtures: tuple[str, ...] = ()  # the parameters that follow the inputs, for pytest to fill
    file: str | None = None
    line: int | None = None
    stacks: tuple[str, ...] | None = None
    eltypes: tuple[str, ...] | None = None
    devices: tuple[str, ...] | None = None
    order: int = 1
    modes: tuple[str, ...] | None = None  # None: whichever the function has
    value: Any = None
    dtype: Any = None
    gradient: Any = None
    reference: Callable[..., Any] | None = None
    reference_gradient: bool = False
    vjp: Callable[..., Any] | None = None
    precision: str | float | None = None
    arguments: dict[str, Any] = field(default_factory=dict)  # the values of `fixtures`

    def __post_init__(self) -> None:
        for option in ("stacks", "eltypes", "devices", "modes"):
            object.__setattr__(self, option, _names(option, getattr(self, option)))
        for eltype in set(self.eltypes or ()) - set(_PAIRS):
            _choose("eltypes", eltype, ELTYPES)
        for mode in self.modes or ():
            _choose("modes", mode, MODES)
        _choose("order", self.order, (0, 1, 2))
        for option in ("reference", "vjp"):
            if not (getattr(self, option) is None or callable(getattr(self, option))):
                raise TypeError(f"{option} must be a function, not {getattr(self, option)!r}")
        if self.reference_gradient and self.reference is None:
            raise ValueError("reference_gradient=True needs a reference")
        if isinstance(self.precision, Real):
            if not 0 < float(self.precision) < 1:
                raise ValueError(f"precision must lie between 0 and 1, not {self.precision!r}")
        elif self.precision is not None:
            _choose("precision", self.precision, ("tf32", *ELTYPES))
        if self.gradient is not None:
            self._check_gradient()

    def _check_gradient(self) -> None:
        if not isinstance(self.gradient, (tuple, list)) or len(self.gradient) != len(self.inputs):
            raise ValueError(
                f"gradient must be a list with one entry for each of the {len(self.inputs)} "
                "inputs; None leaves one out"
            )
        if self.order == 0:
            raise ValueError("gradient is given, but order=0 checks the value alone")

    def labels(self, eltypes: Sequence[str]) -> list[str]:
        """The eltype labels of this case's cells, in a matrix with these eltypes."""
        labels = list(eltypes)
        if any(isinstance(x, Input) and x.eltype == "other" for _, x in leaves(self.inputs)):
            labels = [f"{one}+{other}" for one in eltypes for other in eltypes]
        allowed = set(self.eltypes or eltypes)
        return [label for label in labels if label in allowed or allowed >= set(label.split("+"))]

    def applies(self, stack: str, device: str) -> bool:
        return stack in (self.stacks or [stack]) and device in (self.devices or [device])

    def bind(self, **arguments: Any) -> Case:
        """The case with values for its fixtures and parameters."""
        return replace(self, arguments=arguments)


def case(
    *inputs: Any,
    name: str | None = None,
    stacks: Sequence[str] | None = None,
    eltypes: Sequence[str] | None = None,
    devices: Sequence[str] | None = None,
    order: int = 1,
    modes: Sequence[str] | None = None,
    value: Any = None,
    dtype: Any = None,
    gradient: Sequence[Any] | None = None,
    reference: Callable[..., Any] | None = None,
    reference_gradient: bool = False,
    vjp: Callable[..., Any] | None = None,
    precision: str | float | None = None,
) -> Callable[[F], F]:
    """Mark a function as a case, to be judged at `inputs` in each cell where it applies."""
    options = dict(locals())
    if len(inputs) == 1 and inspect.isfunction(inputs[0]):
        raise TypeError("gm.case needs parentheses, with the inputs between them: @gm.case(...)")

    def mark(function: F) -> F:
        title = name or getattr(function, "__name__", None)
        if not isinstance(title, str):
            raise TypeError(f"{function!r} needs a name, as text: gm.case(..., name=...)")
        if [one.name for one in parameters(function)[:1]] in (["self"], ["cls"]):
            raise TypeError(f"{title} is a method; a case must be a function or a staticmethod")
        portable = takes_xp(function)
        if not portable and stacks is None:
            raise TypeError(f"{title} must take xp first, or name its stacks with stacks=[...]")
        fixtures = _fixtures(function, title, portable + len(inputs))
        code = getattr(inspect.unwrap(function), "__code__", None)
        place = {"file": code.co_filename, "line": code.co_firstlineno} if code else {}
        fields: dict[str, Any] = {**options, **place, "name": title}
        made = Case(function, portable=portable, fixtures=fixtures, **fields)
        function.gradmatrix_case = made  # type: ignore[attr-defined]
        _register(made)
        return function

    return mark


def case_of(candidate: object) -> Case | None:
    """The case that `gm.case` made of this object, if any."""
    found = inspect.getattr_static(candidate, "gradmatrix_case", None)
    return found if isinstance(found, Case) else None


def parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
    try:
        return list(inspect.signature(function).parameters.values())
    except ValueError:  # compiled functions have no signature
        return []


def takes_xp(function: Callable[..., Any]) -> bool:
    return [parameter.name for parameter in parameters(function)[:1]] == ["xp"]


def leaves(tree: Any, path: tuple[Any, ...] = ()) -> Iterator[tuple[tuple[Any, ...], Any]]:
    """What nested tuples, lists and dicts hold, each with the keys that lead to it."""
    if isinstance(tree, (tuple, list, dict)):
        for key, item in tree.items() if isinstance(tree, dict) else enumerate(tree):
            yield from leaves(item, (*path, key))
    else:
        yield path, tree


def _register(made: Case) -> None:
    """List the case in the module being imported, so that those made in a loop are all found."""
    frame = inspect.currentframe()
    while frame and frame.f_code.co_name != "<module>":
        frame = frame.f_back
    if frame:
        frame.f_globals.setdefault("__gradmatrix_cases__", []).append(made)


def _fixtures(function: Callable[..., Any], title: str, given: int) -> tuple[str, ...]:
    signature = inspect.signature(function)
    try:
        filled = signature.bind_partial(*range(given)).arguments
    except TypeError:
        raise TypeError(
            f"{title}{signature} has fewer parameters than the case has inputs"
        ) from None
    return tuple(
        name
        for name, p in signature.parameters.items()
        if name not in filled
        and p.default is p.empty
        and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
    )


def _uniform(
    shape: tuple[int, ...], low: float, high: float, rng: np.random.Generator, eltype: str
) -> Any:
    def part() -> Any:
        # NumPy promises the same raw bits in every release, but not the same distributions.
        bits = rng.bit_generator.random_raw(math.prod(shape)).reshape(shape)
        return (bits >> np.uint64(11)) * 2.0**-53

    if eltype == "bool":
        return part() < 0.5
    if eltype in EXACT_ELTYPES:
        first = max(low, 0) if eltype.startswith("u") else low
        return np.floor(first + (high - first) * part()).astype(eltype)
    real = low + (high - low) * part()
    return real + 1j * (low + (high - low) * part()) if eltype.startswith("complex") else real


def _numbers(data: Any, subject: str) -> np.ndarray:
    numbers = np.array(data)
    if numbers.dtype.kind not in "biufc":
        raise TypeError(f"{subject} an array of numbers, not {data!r}")
    return numbers


def _names(option: str, names: Any) -> tuple[str, ...] | None:
    if names is None:
        return None
    listed = tuple(names) if isinstance(names, (list, tuple, set, frozenset)) else (names,)
    if not listed or not all(isinstance(name, str) for name in listed):
        raise TypeError(f"{option} must be one or more names, as text, not {names!r}")
    return listed


def _choose(option: str, given: Any, choices: tuple[Any, ...]) -> None:
    if given not in choices:
        raise ValueError(f"{option} must be one of {', '.join(map(str, choices))}, not {given!r}")
