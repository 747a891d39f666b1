"""What a function reaches outside itself is read at every call, and gets its gradient."""

import math
import os
import random
import runpy
import subprocess
import sys
import types
from dataclasses import dataclass
from functools import partial

import numpy as np
import pytest

import dualcast as dc
from dualcast.ops import broadcast as broadcast_module
from dualcast.scalar import ir
from support.programs import load

X = np.array([2.0, -1.0])


@pytest.fixture
def functions(monkeypatch):
    """The IR of each broadcast that is run."""
    seen, run = [], broadcast_module.map_function
    monkeypatch.setattr(broadcast_module, "map_function", lambda f, x: seen.append(f) or run(f, x))
    return seen


@dataclass
class Holder:
    c: object

    def __call__(self, x):
        return dc.evalpoly(x, self.c)


class Plain:
    def __init__(self, c):
        self.nested = {"c": c}

    def value(self, x):
        return dc.evalpoly(x, self.nested["c"])


def through_a_helper(c, *, readable=True):
    source = "def helper(x): return dc.evalpoly(x, C)\nf = lambda x: helper(x) + math.sin(0 * x)"
    return load(source, readable=readable, dc=dc, C=c)


def by_module(c):
    module = types.ModuleType("settings")
    module.c = c
    return lambda x: dc.evalpoly(x, module.c)


def by_class(c):
    cls = type("Settings", (), {"c": c})
    return lambda x: dc.evalpoly(x, cls.c)


ROUTES = {
    "ref": lambda c: (dc.evalpoly, dc.Ref(c)),
    "nested ref": lambda c: (lambda x, p: dc.evalpoly(x, p["a"][0].c), dc.Ref({"a": [Holder(c)]})),
    "closure": lambda c: (lambda x: dc.evalpoly(x, c),),
    "default": lambda c: (lambda x, c=c: dc.evalpoly(x, c),),
    "keyword default": lambda c: (lambda x, *, c=c: dc.evalpoly(x, c),),
    "global": lambda c: (through_a_helper(c),),
    "global without source": lambda c: (through_a_helper(c, readable=False),),
    "partial": lambda c: (partial(dc.evalpoly, coefficients=c),),
    "dataclass": lambda c: (Holder(c),),
    "method": lambda c: (Plain(c).value,),
    "module": lambda c: (by_module(c),),
    "class": lambda c: (by_class(c),),
}


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("container", [np.array, tuple, list])
@pytest.mark.parametrize("length", [3, 40])
def test_coefficients_are_fresh_and_get_their_gradient(route, container, length):
    def loss(c):
        f, *shared = ROUTES[route](c)
        return dc.sum(dc.broadcast(f, X, *shared))

    powers = np.vander(X, length, increasing=True).sum(0)
    for c in np.random.default_rng(0).normal(size=(2, length)):
        given = container(c.tolist())
        value, gradient = dc.value_and_grad(loss)(given)
        np.testing.assert_allclose([float(value), float(loss(given))], powers @ c)
        np.testing.assert_allclose([float(one) for one in gradient], powers)


@pytest.mark.parametrize("readable", [True, False])
def test_a_changed_global_is_seen(readable):
    f = load("f = lambda x: g(x) * K", readable=readable)
    changes = [{"g": abs, "K": 2}, {"K": 3}, {"K": 0.5}, {"K": 1j}, {"K": np.array(4.0)}]
    for change in [*changes, {"g": math.exp}, {"g": lambda x: x + 1}, {"g": lambda x: x + 2}]:
        f.__globals__.update(change)
        np.testing.assert_allclose(dc.to_numpy(dc.broadcast(f, X)), [f(x) for x in X.tolist()])


def test_a_container_that_is_changed_in_place_is_seen():
    c = [1, 2]
    for change in (lambda: c.append(3), lambda: c.insert(0, 0.5), c.reverse, c.pop):
        change()
        assert dc.broadcast(lambda x: dc.evalpoly(x, c), 2.0).item() == dc.evalpoly(2.0, c)


def test_new_floats_and_arrays_need_no_new_compilation(functions):
    for scale in (0.5, 1.5):
        table = np.full(3, scale)
        assert dc.broadcast(lambda x: x * scale + table[1], 2.0).item() == 3 * scale  # noqa: B023
    assert functions[0] is functions[1]


def test_python_numbers_keep_an_arrays_precision():
    x, scale = X.astype(np.float32), 0.1
    for c in ((1, 2, 3.5), [0.5] * 40):
        assert dc.broadcast(dc.evalpoly, x, dc.Ref(c)).dtype == np.float32
    assert dc.broadcast(lambda x, k: x * scale * k * math.sqrt(2), x, 3).dtype == np.float32


def test_a_long_loop_stays_a_loop(functions):
    c = np.full(1024, 0.5)
    for f in (dc.evalpoly, lambda x, c: sum(term * x**k for k, term in enumerate(c))):
        assert dc.broadcast(f, 0.5, dc.Ref(c)).item() == pytest.approx(1)
        (loop,) = (one for one in ir.walk(functions[-1].body) if isinstance(one, ir.For))
        assert loop.count.value >= 1023
        assert len(list(ir.walk(functions[-1].body))) < 20


def test_an_unread_argument_gives_its_shape_and_an_unread_capture_is_left_out(functions):
    both = {"used": np.ones(1), "unused": np.ones(5)}
    assert dc.broadcast(lambda x: both["used"][0], X).tolist() == [1, 1]
    assert len(functions[0].params) == 2


def test_evalpoly_outside_device_code():
    assert dc.evalpoly(dc.Dual(2.0, 1.0), [1, 2, 3.5]).partials == (16,)
    assert dc.evalpoly(X, np.array([1, 2, 3.5])).tolist() == [19, 2.5]
    assert dc.evalpoly(X, ()).tolist() == [0, 0]
    assert dc.evalpoly(np.array([np.inf]), (1, 2)).tolist() == [np.inf]


def test_lambdas_on_one_line_are_told_apart():
    fs = [lambda x: 1 if x > 0 else 2, lambda x: 2 if x > 0 else 1, lambda x: 1 if x < 0 else 3]
    fs.append((lambda k: lambda x, g=lambda t: -t: g(k) if x > 0 else k)(7))
    assert [dc.broadcast(f, X).tolist() for f in fs] == [[1, 2], [2, 1], [3, 1], [-7, 7]]


def test_a_file_edited_after_import_does_not_change_its_functions(tmp_path):
    file = tmp_path / "edited.py"
    file.write_text("def f(x):\n    return x + 1\n")
    f = runpy.run_path(str(file))["f"]
    file.write_text("def f(x):\n    return x - 100\n")
    assert dc.broadcast(f, X).tolist() == [3, 0]


def test_python_dash_c_has_its_source():
    script = "import dualcast as dc; print(dc.broadcast(lambda x: 1 if x > 0 else 2, -1.0).item())"
    env = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    assert subprocess.check_output([sys.executable, "-c", script, "more"], env=env) == b"2\n"


def test_a_kernel_without_source_writes_its_cell():
    cell = np.array(2.0)
    dc.kernel(load("def f(cell): cell *= 3 + dc.thread_idx.x", readable=False, dc=dc))[1, 1](cell)
    assert cell == 6


def test_captures_under_jit_are_fresh():
    @dc.jit
    @dc.grad
    def gradient(c):
        return dc.sum(dc.broadcast(lambda x: dc.evalpoly(x, c) ** 2, X))

    powers = np.vander(X, 2, increasing=True)
    for c in ([1.0, 2.0], [3.0, -1.0]):
        for given in (c, np.array(c)):
            np.testing.assert_allclose(gradient(given), 2 * powers.T @ powers @ c)


def test_a_branch_without_source_says_what_to_do():
    f = load("def f(x):\n    y = float(x)\n    return y if y > 0 else 0", readable=False)
    with pytest.raises(dc.CompileError, match=r":3: .*dc\.where"):
        dc.broadcast(f, X)


@pytest.mark.parametrize("bare", [(1.0, 2.0), [1.0, 2.0], {"a": 1.0}])
def test_a_bare_container_is_refused(bare):
    with pytest.raises(TypeError, match=r"argument 2 .*dc\.Ref"):
        dc.broadcast(dc.evalpoly, X, bare)


def forever(x):
    return x if x < 1 else sum(forever(x / k) for k in range(2, 9))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("try: x = 1\n    finally: pass", "no `try`"),
        ("x = {x}", "no `set`"),
        ("x = missing", "'missing' is not defined"),
        ("x = random.random()", "cannot call random"),
        ("x = np.random.rand()", "cannot call"),
        ("x = dc.random.normal(0)", "normal"),
        ("x = np.zeros(int(x))", "only on constants"),
        ("x = dc.zeros(3)", "zeros"),
        ("x = dc.grad(math.sin)(x)", "transform"),
        ("x = x[0]", "dc.Ref"),
        ("x = TABLE + 1", "loop over the elements"),
        ("x = TABLE[x]", "must be an integer"),
        ("x = TABLE[3]", "out of bounds"),
        ("TABLE[0] = x", "read-only"),
        ("x = (x, x) if x > 0 else x", "on one path"),
        ("x = [k for k in range(int(x))]", "known at compile time"),
        ("x = dc.thread_idx.x", "only inside a @dc.kernel"),
        ("x = math.sin('x')", "expected a number"),
        ("x = float(x * 1j)", "real number"),
        ("global K; K = x", "lives outside"),
        ("raise ValueError('no')", "always raises ValueError: no"),
    ],
)
def test_unsupported_code_is_refused_at_its_line(body, message):
    source = f"def helper(x):\n    {body}\n    return x\ndef f(x):\n    return helper(x)"
    f = load(source, dc=dc, np=np, random=random, TABLE=np.ones(3))
    with pytest.raises(dc.CompileError, match=message) as caught:
        dc.broadcast(f, X)
    assert (caught.value.file, caught.value.line) == (f.__code__.co_filename, 2)
    assert str(caught.value).endswith(f"from {caught.value.file}:{len(source.splitlines())}")


def sometimes_nothing(x):
    if x > 0:
        return x


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (forever, "write a loop"),
        (sometimes_nothing, "None on another"),
        (lambda x: None, "must return numbers"),
        (lambda x: dc.Dual(x, 1), "partials"),
        (lambda x, y: x, "missing"),
    ],
)
def test_a_function_that_gives_no_number_is_refused(f, message):
    with pytest.raises(dc.CompileError, match=message) as caught:
        dc.broadcast(f, X)
    assert caught.value.file == __file__


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("assert x > 0, f'{x} is {{low}}'", r"assertion failed: -1\.0 is \{low\}"),
        ("if x < 0: raise ValueError('negative')", "ValueError: negative"),
        ("x = (1, 2)[int(x) * 3 - 6]", "index -9 is out of bounds for size 2"),
        ("x = 2 ** int(x)", "make the base a float"),
        ("x = min(range(int(x)))", "empty"),
    ],
)
def test_run_time_errors_name_the_element(body, message):
    with pytest.raises(dc.KernelError, match=rf":2: in f, element \(1,\): .*{message}"):
        dc.broadcast(load(f"def f(x):\n    {body}\n    return x"), X)
