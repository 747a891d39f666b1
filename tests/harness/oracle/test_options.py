"""Values, known answers, references and the screen."""

from contextlib import contextmanager

import autograd.numpy as anp
import numpy as np
import pytest
from autograd.tracer import getval

import gradmatrix as gm
from gradmatrix.cases import case_of
from gradmatrix.worker import stacks
from gradmatrix.worker.oracle import judge
from gradmatrix.worker.oracle.precision import shortened
from support.judging import kinds, verdict, with_rules


def kernel(factor=1.0, wrong=None):
    """A sine that, like a GPU kernel, takes float32 alone."""

    def sine(x):
        assert x.dtype == np.float32, "float32 only"
        return np.sin(x)

    def rule(weights, x):
        result = np.float32(factor) * weights * np.cos(x)
        if wrong is not None:
            result[wrong] *= 2
        return result

    return with_rules(sine, rule, rule)


def numpy_sine(x):
    return np.sin(np.asarray(x, float))


def single_sine(x):
    return np.sin(np.asarray(x, np.float32)).astype(float)


@pytest.mark.parametrize("reference", [numpy_sine, anp.sin, single_sine])
@pytest.mark.parametrize("size", [5, 300])
def test_a_kernel_is_judged_through_its_reference(reference, size):
    options = {"eltype": "float32", "reference": reference}
    assert verdict(kernel(), gm.array(size), **options).status == "pass"
    factor = 1.05 if reference is single_sine else 1.001
    assert set(kinds(verdict(kernel(factor), gm.array(size), **options))) == {"gradient-mismatch"}


def test_one_wrong_element_of_a_large_kernel_is_named():
    found = verdict(kernel(wrong=234), gm.array(600), eltype="float32", reference=numpy_sine)
    assert [finding.index for finding in found.findings] == [(234,), (234,)]


def test_without_a_reference_only_a_gross_fault_can_be_decided():
    found = verdict(kernel(), gm.array(5), eltype="float32")
    assert found.status == "inconclusive"
    assert "float32 only" in found.reason
    assert "reference" in found.reason
    assert verdict(kernel(2), gm.array(5), eltype="float32").status == "fail"


def test_a_double_run_that_comes_back_narrower_is_named():
    found = verdict(lambda x: anp.sin(x).astype(np.float32), gm.array(3), eltype="float32")
    assert (found.status, "narrower" in found.reason) == ("inconclusive", True)


@pytest.mark.parametrize("eltype", ["float32", "float64"])
def test_a_reference_in_single_precision_is_judged_at_that(eltype):
    found = verdict(lambda x: anp.sin(x), gm.array(9), eltype=eltype, reference=single_sine)
    assert found.status == "pass"


def test_a_value_is_held_against_the_reference():
    found = verdict(lambda x: anp.sin(x), gm.array(3), reference=lambda x: 1.00001 * np.sin(x))
    assert kinds(found) == ["value-mismatch"]


def test_a_portable_value_is_held_against_numpy():
    found = verdict(lambda xp, x: x * (1 if xp is np else 1.01), gm.array(3), eltype="float32")
    assert [(one.kind, one.cause) for one in found.findings] == [
        ("value-mismatch", "constant factor 1.01")
    ]


def test_integer_outputs_are_exact():
    found = verdict(
        lambda x: (x, 5000), gm.array(1), eltype="float16", reference=lambda x: (x, 5001)
    )
    assert [one.input for one in found.findings] == ["output[1]"]


def test_a_deliberate_detach_needs_a_trusted_gradient():
    def through(x):
        return x + getval(anp.round(x) - x)

    x = gm.array(4)
    assert verdict(through, x).status == "fail"
    assert verdict(through, x, reference=through, reference_gradient=True).status == "pass"
    assert verdict(through, x, gradient=[1]).status == "pass"
    other = {"reference": lambda x: through(x) + (x - getval(x)), "reference_gradient": True}
    assert verdict(through, x, **other).status == "fail"


@pytest.mark.parametrize("eltype", ["float16", "float32", "float64"])
def test_known_answers(eltype):
    def check(**known):
        inputs = gm.values([0.1, 2.0]), {"c": gm.values(300.1)}
        return verdict(lambda x, p: x * (p["c"] - 300), *inputs, eltype=eltype, **known)

    right = check(value=[0.01, 0.2], dtype="same", gradient=[[0.1, 0.1], {"c": 2.1}])
    assert not set(kinds(right)) - {"dtype-mismatch"}
    assert "value-mismatch" in kinds(check(value=[0.01, 0.3]))
    assert "value-mismatch" in kinds(check(value=[0.01]))
    assert check(gradient=[None, {"c": 2.5}]).findings[-1].input == "p['c']"
    assert "dtype-mismatch" in kinds(check(dtype="complex"))


@pytest.mark.parametrize("eltype", ["float16", "float32", "float64"])
def test_a_known_value_settles_a_jump(eltype):
    x, options = gm.values([1.0, 2.0]), {"stack": "numpy", "eltype": eltype, "value": [True, False]}
    assert verdict(lambda x: x <= 1, x, **options).status == "pass"
    assert kinds(verdict(lambda x: x < 1, x, **options)) == ["value-mismatch"]


@pytest.mark.parametrize("eltype", ["float16", "float32"])
def test_an_input_that_is_held_still_settles_a_jump_in_a_narrow_eltype(eltype):
    def strict_if_narrow(x, unused):
        return x <= 1 if x.dtype == np.float64 else x < 1

    inputs = gm.values([1.0, 2.0], grad=False), gm.values(1.0)
    options = {"stack": "numpy", "eltype": eltype, "value": [True, False]}
    assert verdict(lambda x, unused: x <= 1, *inputs, **options).status == "pass"
    assert kinds(verdict(strict_if_narrow, *inputs, **options)) == ["value-mismatch"]


def test_a_known_gradient_settles_a_kink():
    assert verdict(lambda x: anp.abs(x), gm.values(0.0), gradient=[0]).status == "pass"
    assert verdict(lambda x: anp.abs(x), gm.values(0.0), gradient=[1]).status == "fail"


def test_a_known_gradient_does_not_hide_a_misused_cotangent():
    double = with_rules(lambda x: 2 * x, lambda u, x: 2 + 0 * u)
    assert verdict(double, gm.array(3), gradient=[2]).status == "fail"


def test_a_python_integer_takes_a_gradient_on_request():
    found = verdict(lambda a: a * a, gm.scalar(3, grad=True), value=9, gradient=[6])
    assert (found.status, "reverse" in found.checked) == ("pass", True)


def test_a_random_function_is_named_but_reordered_sums_are_judged():
    rng = np.random.default_rng(0)
    found = verdict(lambda x: x * (rng.random(3) < 0.5), gm.array(3))
    assert (found.status, "random" in found.reason, found.digests) == ("inconclusive", True, ())

    def shuffled(x):
        return np.cumsum(rng.permutation(x * x))[-1]

    options = {"stack": "numpy", "eltype": "float32"}
    assert verdict(shuffled, gm.array(500), vjp=lambda u, x: 2 * u * x, **options).status == "pass"
    assert verdict(shuffled, gm.array(500), vjp=lambda u, x: u * x, **options).status == "fail"


def test_overflow_is_inconclusive_unless_something_says_what_is_right():
    def softplus(x):
        return anp.log(1 + anp.exp(x))

    x, stable = gm.values([1.0, 20.0]), lambda x: np.logaddexp(0, x)
    found = verdict(softplus, x, eltype="float16")
    assert (found.status, "overflow" in found.reason) == ("inconclusive", True)
    assert verdict(softplus, x, eltype="float16", reference=stable).status == "fail"


@pytest.mark.parametrize("cut", [np.rint, np.trunc])
def test_tf32_is_named_and_can_be_declared(cut):
    def product(a, b):
        return a @ b if a.dtype == float else shortened(a, 11, cut) @ shortened(b, 11, cut)

    def check(factor=1, **options):
        def vjp(u, a, b):
            return product(u, b.T) * np.float32(factor), product(a.T, u)

        inputs = gm.array((8, 16)), gm.array((16, 8))
        return verdict(product, *inputs, stack="numpy", eltype="float32", vjp=vjp, **options)

    assert "TF32" in check().findings[0].message
    assert (check(precision="tf32").status, check(precision="tf32").precision) == ("pass", "tf32")
    assert check(1.1, precision="tf32").status == "fail"


def test_a_declared_relative_error_is_allowed_and_no_more():
    def check(factor):
        rough = with_rules(np.sin, lambda u, x: factor * u * np.cos(x))
        return verdict(rough, gm.array(9), precision=0.01).status

    assert (check(1.01), check(1.2)) == ("pass", "fail")


def test_what_a_stack_lacks_skips_a_portable_case_and_fails_a_native_one():
    assert verdict(lambda xp, x: xp.no_such_function(x), gm.array(1)).status == "skipped"
    (finding,) = verdict(lambda x: anp.no_such_function(x), gm.array(1)).findings
    assert (finding.kind, finding.file) == ("error", __file__)


@pytest.mark.parametrize(
    "function", [lambda xp, x: xp.sum(x) + (xp is anp), lambda xp, x: x if xp is np else xp.roll()]
)
def test_a_doubtful_namespace_makes_another_value_or_an_error_inconclusive(monkeypatch, function):
    assert verdict(function, gm.array(3)).status == "fail"
    monkeypatch.setattr(stacks.load("autograd"), "xp_caveat", "a helper is missing")
    found = verdict(function, gm.array(3))

    assert (found.status, found.findings) == ("inconclusive", ())
    assert found.reason.startswith("a helper is missing")


def test_digests_show_a_change_in_any_element():
    def digest(bump):
        change = bump * (np.arange(100) == 41)
        return verdict(lambda x: x + change, gm.array(100), order=0).digests[0]

    one, other = digest(0), digest(1e-4)
    gaps = [abs(complex(a) - complex(b)) for a, b in zip(one.values, other.values, strict=True)]
    assert (one.eltype, one.shape) == ("float64", (100,))
    assert max(gaps) > one.tolerance > 0


def test_just_one_evaluation_is_watched():
    events = []

    @contextmanager
    def watch(phase):
        start = len(events)
        yield
        events[start:] = [(phase, *events[start:])]

    sine = with_rules(
        lambda x: events.append(x.dtype.name) or np.sin(x),
        lambda u, x: events.append("rule") or u * np.cos(x),
    )
    case = case_of(gm.case(gm.array(3), stacks=["autograd"])(sine))
    judge(case, stacks.load("autograd"), "cpu", "float32", watch=watch)
    watched = [event for event in events if isinstance(event, tuple)]
    assert watched == [("forward", "float32"), ("backward", "rule")]


def test_a_jit_cell_reuses_its_twin_s_double_run_unless_the_function_has_changed():
    state, calls = {"gain": 2.0}, []

    @gm.case(gm.array(4), stacks=["dualcast"], modes=["reverse"])
    def scaled(x):
        calls.append(x.dtype)
        return x * x * state["gain"]

    def doubles(variant):
        calls.clear()
        found = judge(case_of(scaled), stacks.load("dualcast"), "cpu", "float32", variant)
        assert found.status == "pass"
        return calls.count(np.float64)

    assert doubles("eager") > 4 > doubles("jit")
    state["gain"] = 3.0
    assert doubles("jit") > 4


def narrow_only(function):
    def kernel(*arrays):
        assert arrays[0].dtype != np.float64
        return function(*arrays)

    return kernel


@pytest.mark.parametrize(
    ("function", "slope"),
    [
        (lambda x: 3 * np.tanh(x / 3), np.ones_like),
        (lambda x: x / (1 + np.exp(-x)), lambda x: x > 0),
    ],
)
def test_a_slope_that_ignores_its_input_was_not_absorbed(function, slope):
    options = {"stack": "numpy", "eltype": "float32", "reference": function}
    kernel = narrow_only(function)
    found = verdict(lambda x: kernel(x), gm.array(16), vjp=lambda u, x: u * slope(x), **options)
    assert found.status == "fail"


@pytest.mark.parametrize("eltype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("fault", [None, "no mask", "no residual"])
@pytest.mark.parametrize("seed", range(3))
def test_a_quantiser_s_steps_do_not_hide_its_faults(fault, eltype, seed):
    def quantised(x, scale, fault=None):
        steps = x / scale
        inside = np.abs(np.round(getval(steps))) <= 7
        if fault == "no residual":
            steps = x / getval(scale)
        passed = steps if fault == "no mask" else anp.where(inside, steps, 0 * steps)
        return (np.clip(np.round(getval(steps)), -7, 7) + (passed - getval(passed))) * scale

    found = verdict(
        lambda x, scale: quantised(x, scale, fault),
        gm.values(np.random.default_rng(seed).uniform(-2, 2, 2048)),
        gm.values(0.17),
        eltype=eltype,
        modes=["reverse"],
        reference=lambda x, scale: quantised(x, scale),
        reference_gradient=True,
    )
    assert ("gradient-mismatch" in [one.kind for one in found.findings]) == bool(fault)


def test_a_solver_that_stops_early_is_pointed_to_precision():
    def fixed_point(x):
        y = 0 * x
        for _ in range(16):
            y = np.tanh(0.5 * y + x)
        return y

    def vjp(u, x):
        slope = 1 - fixed_point(x) ** 2
        return u * slope / (1 - 0.5 * slope)

    def judged(**options):
        return verdict(fixed_point, gm.array(8, -0.3, 0.3), stack="numpy", vjp=vjp, **options)

    assert "iterates to a tolerance, give that as `precision`" in judged().findings[0].message
    assert judged(precision=1e-4).status == "pass"


@pytest.mark.parametrize(
    ("function", "given", "options", "reason"),
    [
        (lambda x: None, gm.array(2), {"eltype": "float32"}, "returns no array"),
        (lambda x: 2 * x, gm.array(2), {"order": 0}, "give `value` or `reference`"),
        (lambda x: 2 * x, gm.values([1, 2]), {}, "no input takes a gradient"),
        (lambda x: 2 * x, np.ones(2), {}, "no input takes a gradient"),
        (lambda x: anp.argmax(x), gm.array(2), {}, "no output is floating-point"),
    ],
)
def test_a_cell_in_which_nothing_was_checked_is_no_pass(function, given, options, reason):
    found = verdict(function, given, **options)
    assert (found.status, found.checked) == ("inconclusive", ())
    assert reason in found.reason
