"""Each public function is used by a case that checks gradients, or is declared to have none."""

import itertools
import runpy
from functools import wraps
from pathlib import Path
from types import ModuleType

import numpy as np

import dualcast as dc
from dualcast.kernel import __all__ as kernel_names
from dualcast.ops.numpy_composed import COMPOSED
from dualcast.transforms import __all__ as transform_names
from gradmatrix.cases import Input

MODULES = {"": dc, "linalg.": dc.linalg, "fft.": dc.fft, "random.": dc.random, "nn.": dc.nn}
CASES = Path(__file__).parents[3] / "cases"
FILES = [
    *(f"dualcast/{name}" for name in ("arrays", "layers", "linalg", "statistics")),
    "founding/shared_arguments",
]

NO_DERIVATIVE = {
    "gives booleans": """all allclose any array_equal equal greater greater_equal isclose isfinite
        isin isinf isnan less less_equal logical_and logical_not logical_or logical_xor not_equal
        signbit""",
    "gives integers": """argmax argmin argsort argwhere bitwise_and bitwise_invert
        bitwise_left_shift bitwise_or bitwise_right_shift bitwise_xor count_nonzero flatnonzero
        nonzero searchsorted linalg.matrix_rank random.integers""",
    "is constant between its jumps": "ceil floor floor_divide rint round trunc",
    "gives a constant": """arange empty empty_like eye ones ones_like zeros zeros_like fft.fftfreq
        fft.rfftfreq random.random random.standard_normal""",
    "refuses to be differentiated": "from_dlpack to_numpy",
    "is no function of numbers": """allow_scalar broadcast_shapes can_cast default_device finfo
        iinfo isdtype observe result_type tree_map why_unavailable random.default_rng
        random.seed""",
}


def identity(function):
    """Synonyms are one function, and so is a method of any generator."""
    return getattr(function, "__func__", function)


def public_functions():
    return {
        prefix + name: identity(function)
        for prefix, module in MODULES.items()
        for name in set(module.__all__) - {*kernel_names, *transform_names}
        if callable(function := getattr(module, name)) and not isinstance(function, type)
    }


def inputs(recipe):
    if isinstance(recipe, (list, tuple)):
        return type(recipe)(map(inputs, recipe))
    if not isinstance(recipe, Input):
        return recipe
    values = recipe.make(np.random.default_rng(0), "float64")
    return values.item() if recipe.python else dc.asarray(values)


def run(case):
    marks = getattr(case.function, "pytestmark", ())
    choices = dict(mark.args for mark in marks if mark.name == "parametrize")
    if case.order and set(choices) == set(case.fixtures):
        for chosen in itertools.product(*choices.values()):
            parameters = dict(zip(choices, chosen, strict=True))
            case.function(*[dc] * case.portable, *inputs(case.inputs), **parameters)


def test_every_public_function_has_a_case_or_no_derivative(monkeypatch):
    functions, used = public_functions(), set()

    def look_up(owner, name):
        found = object.__getattribute__(owner, name)
        if callable(found):
            used.add(identity(found))
        return found

    def noted(formula):
        return wraps(formula)(lambda *args, **named: used.add(formula) or formula(*args, **named))

    watched = type("Watched", (ModuleType,), {"__getattribute__": look_up})
    for module in MODULES.values():
        monkeypatch.setattr(module, "__class__", watched)
    monkeypatch.setattr(dc.random.Generator, "__getattribute__", look_up)
    for name, formula in COMPOSED.items():
        functions[name] = formula
        monkeypatch.setitem(COMPOSED, name, noted(formula))
    for file in FILES:
        for case in runpy.run_path(CASES / f"{file}.py")["__gradmatrix_cases__"]:
            run(case)
    declared = {functions[name] for names in NO_DERIVATIVE.values() for name in names.split()}
    assert not " ".join(name for name, one in functions.items() if one not in used | declared)
