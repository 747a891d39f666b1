"""Faults that are planted in autograd primitives and hand-written rules."""

import autograd.numpy as anp
import numpy as np
import pytest

import dualcast as dc
import gradmatrix as gm
from dualcast import nn
from support.judging import kinds, verdict, with_rules

ELTYPES = ["float16", "float32", "float64", "complex64", "complex128"]


def by_hand(function, vjp, *inputs, **options):
    return verdict(lambda x: function(x), *inputs, stack="numpy", vjp=vjp, **options)


def sine_with(fault, **options):
    return by_hand(np.sin, lambda u, x: fault(u * np.cos(x).conj()), gm.array(8, -1, 1), **options)


@pytest.mark.parametrize("eltype", ELTYPES)
def test_a_right_function_passes_every_check_cheaply(eltype):
    calls = []
    found = verdict(lambda x: calls.append(x) or anp.exp(x), gm.array(50), eltype=eltype)
    assert (found.status, found.findings) == ("pass", ())
    assert {"reverse", "forward"} <= set(found.checked)
    assert len(calls) <= 12


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (lambda g: -g, "sign"),
        (np.conj, "conjugate"),
        (lambda g: g.real + 0j, "lost imaginary part"),
        (lambda g: 2 * g, "constant factor 2"),
        (lambda g: 1.001 * g, "constant factor 1.001"),
        (lambda g: 0 * g, "dropped"),
        (lambda g: np.nan * g, "NaN"),
    ],
)
@pytest.mark.parametrize("only_narrow", [False, True])
def test_the_pattern_is_named(fault, cause, only_narrow):
    def planted(g):
        return g if only_narrow and g.dtype == np.complex128 else fault(g).astype(g.dtype)

    (finding,) = sine_with(planted, eltype="complex64").findings
    assert (finding.kind, finding.cause, finding.input) == ("gradient-mismatch", cause, "x")


def test_a_finding_gives_the_place_and_the_gradient_of_the_sum():
    mask = np.array([[1, 1], [3, 1]])
    x = gm.values([[1.0, 2.0], [3.0, 4.0]])
    (finding,) = by_hand(np.square, lambda u, x: 2 * u * x * mask, x).findings
    assert (finding.index, finding.expected, finding.actual) == ((1, 0), "6", "18")
    assert finding.file == __file__
    assert finding.points[0] == pytest.approx((6, 18))


@pytest.mark.parametrize("eltype", ELTYPES)
def test_an_error_just_above_the_recorded_sensitivity_is_caught(eltype):
    factor = 1 + 1.5 * sine_with(lambda g: g, eltype=eltype).sensitivity
    assert factor < (1.1 if eltype == "float16" else 1.001)
    assert sine_with(lambda g: g * factor, eltype=eltype).status == "fail"


@pytest.mark.parametrize("only_narrow", [False, True])
def test_one_wrong_element_among_many_is_found_in_few_evaluations(only_narrow):
    calls = []

    def vjp(u, x):
        g = 2 * u * x
        g[123, 456] *= 1 if only_narrow and x.dtype == np.float64 else 1.01
        return g

    x = gm.array((200, 500), 0.5, 2)
    found = by_hand(lambda x: calls.append(1) or (x * x).sum(), vjp, x, eltype="float32")
    assert [finding.index for finding in found.findings] == [(123, 456)]
    assert len(calls) < 130


def test_a_small_input_s_gradient_is_judged_on_its_own_scale():
    def vjp(u, x, y):
        return 1e9 * u[0], 1.01e-9 * u[1]

    inputs = gm.array(3), gm.array(3)
    found = verdict(lambda x, y: (1e9 * x, 1e-9 * y), *inputs, stack="numpy", vjp=vjp)
    assert [finding.input for finding in found.findings] == ["y"]


def test_a_factor_is_caught_when_the_gradient_is_orthogonal_to_the_first_probe():
    points = []
    by_hand(lambda x: points.append(x) or x.sum(), lambda u, x: u + 0 * x, gm.values([1.0, 1.0]))
    first = next(point - 1 for point in points if (point != 1).all())
    slopes = np.array([first[1], -first[0]]) / first[0] + 1e-4

    def vjp(u, x):
        return 1.001 * u * slopes

    found = by_hand(lambda x: x @ slopes, vjp, gm.values([1.0, 1.0]), eltype="float32")
    assert "from differences" in found.findings[-1].message


@pytest.mark.parametrize(
    ("slope", "expected"),
    [(-1, "kink"), (0, "kink"), (0.3, "kink"), (np.nan, "kink"), (1.2, "gradient-mismatch")],
)
@pytest.mark.parametrize("mode", ["reverse", "forward"])
def test_a_kink_takes_anything_between_its_slopes(slope, expected, mode):
    def rule(weights, x):
        return weights * np.where(x == 0, slope, np.sign(x))

    found = verdict(with_rules(np.abs, rule, rule), gm.values([2.0, 0.0, -1.0]), modes=[mode])
    assert [(one.kind, one.index) for one in found.findings] == [(expected, (1,))]


def test_a_fault_is_found_when_every_input_is_at_a_kink():
    found = by_hand(np.abs, lambda u, x: 2 * u * np.sign(x), gm.values([0.0, 0.0]))
    assert "close to the given inputs" in found.findings[0].message


def test_ties_must_share():
    found = by_hand(np.max, lambda u, x: u * (x == x.max()), gm.values([3.0, 1.0, 3.0]))
    assert [finding.cause for finding in found.findings] == ["ties do not share"]


def test_nan_fails_where_the_function_is_smooth():
    found = verdict(lambda x: anp.sqrt(anp.sum(x * x)) ** 2, gm.values([0.0, 0.0]))
    assert found.findings[0].cause == "NaN"


@pytest.mark.parametrize("noise", [0, 1e-7])
@pytest.mark.parametrize("mode", ["reverse", "forward"])
def test_a_slope_lost_to_cancellation_fails_though_the_rule_is_noisy_close_by(noise, mode):
    def rule(weights, x):
        return weights * ((np.cos(np.pi * x) - np.sinc(x)) / x + noise * np.sign(x - 2.0**-30))

    found = verdict(with_rules(np.sinc, rule, rule), gm.values(2.0**-30), modes=[mode])
    assert found.findings[0].cause == "dropped"


def test_an_input_whose_gradient_is_only_rounding_is_no_kink():
    def standardised(x, bias):
        centred = x + bias - anp.mean(x + bias, axis=0)
        return centred / anp.sqrt(anp.mean(centred**2, axis=0))

    for rows in range(3, 12):
        found = verdict(standardised, gm.array((rows, 2)), gm.array(2))
        assert (found.status, found.findings) == ("pass", ())


def test_a_slope_where_the_function_is_flat_fails():
    found = by_hand(lambda x: np.maximum(x, 0), lambda u, x: u, gm.values([1.0, -1e-3]))
    assert [(one.index, one.expected) for one in found.findings] == [((1,), "0")]


def test_forward_mode_is_judged_on_its_own():
    sine = with_rules(np.sin, lambda u, x: u * anp.cos(x), lambda v, x: 1.01 * v * anp.cos(x))
    assert [one.check for one in verdict(sine, gm.array(4)).findings] == ["forward"]


def test_a_missing_mode_fails_only_when_asked_for():
    sine = with_rules(np.sin, lambda u, x: u * anp.cos(x))
    found = verdict(sine, gm.array(4))
    assert (found.status, "forward" in found.not_checked) == ("pass", True)
    assert kinds(verdict(sine, gm.array(4), modes=["forward"])) == ["error"]


def test_a_backward_pass_that_raises_fails_though_forward_mode_works():
    def refuse(u, x):
        raise TypeError("ufunc 'cos' not supported for the input types")

    found = verdict(with_rules(np.sin, refuse, lambda v, x: v * np.cos(x)), gm.array(4))
    assert [(one.kind, one.check) for one in found.findings] == [("error", "reverse")]


def test_second_order_is_checked_on_request():
    cosine = with_rules(np.cos, lambda u, x: u * anp.sin(x))
    sine = with_rules(np.sin, lambda u, x: u * cosine(x))
    assert verdict(sine, gm.array(4)).status == "pass"
    found = verdict(sine, gm.array(4), order=2)
    assert [(one.check, one.cause) for one in found.findings] == [("second-order", "sign")]


def test_a_gradient_has_its_input_s_shape_and_dtype():
    assert kinds(sine_with(lambda g: g.astype(float), eltype="float32")) == ["dtype-mismatch"]
    assert sine_with(lambda g: g[None]).findings[0].cause == "wrong shape"


def test_functions_and_rules_may_overwrite_what_they_are_given():
    def square(x):
        x *= x
        return x

    def vjp(u, x):
        u *= 2 * x
        x[:] = 0
        return u

    assert by_hand(square, vjp, gm.array(5), eltype="float32").status == "pass"


def test_infinite_inputs_and_outputs_leave_the_rest_to_be_judged():
    x = gm.values([1.0, -np.inf, 2.0])
    assert by_hand(lambda x: 2 * x, lambda u, x: 2 * u, x).status == "pass"
    assert by_hand(lambda x: 2 * x, lambda u, x: 3 * u, x).status == "fail"


@pytest.mark.parametrize("eltype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("mode", ["reverse", "forward"])
@pytest.mark.parametrize(
    ("function", "x"),
    [
        (anp.tanh, gm.array(30, -25, 25)),
        (lambda x: anp.log(1 + anp.exp(x)), gm.array(20, -50, 8)),
        (lambda x: anp.sin(x) ** 2 + anp.cos(x) ** 2, gm.array(6)),
        (lambda x: (x + 100) - 100, gm.array(6)),
        (lambda x: anp.sum(anp.abs(x) * anp.cos(x + 1)), gm.values([0.0, 0.0, 0.0, 1.0])),
        (lambda x: anp.sin(200 * x), gm.array(6)),
        (anp.log, gm.values([1e-4, 1.0, 1e4])),
    ],
)
def test_hard_functions_raise_no_false_alarm(function, x, mode, eltype):
    found = verdict(lambda x: function(x), x, eltype=eltype, modes=[mode])
    assert found.status == "pass", found


@pytest.mark.parametrize("steps", [1, 10, 1000])
@pytest.mark.parametrize("others", [[], [0.3123], [-1.5, 0.875, 1.1]])
def test_the_edge_of_a_step_neither_raises_an_alarm_nor_hides_a_slope(steps, others):
    x = gm.values([62.5 / steps, *others])

    def stairs(x):
        return np.round(x * steps) / steps

    assert by_hand(stairs, lambda u, x: 0 * u, x).status == "pass"
    assert by_hand(stairs, lambda u, x: 3 * u, x).status != "pass"
    for slope, status in ((0, "fail"), (1, "pass"), (1.001, "fail")):
        assert by_hand(lambda x: stairs(x) + x, lambda u, x, k=slope: k * u, x).status == status


def test_a_fine_staircase_is_not_given_the_slope_of_its_outline():
    x = gm.values([-0.0674, 4.8125, -7.40625, -6.625, -3.46875, 2.40625, -0.1787, 7.125, 3.5625])
    assert by_hand(lambda x: np.round(x * 1000) / 1000, lambda u, x: 0 * u, x).status == "pass"


@pytest.mark.parametrize("position", range(4))
@pytest.mark.parametrize("slope", [0, 1.01, 1.5])
def test_a_wrong_branch_is_found_from_its_edge(position, slope):
    def vjp(u, x):
        return u * (np.abs(x) <= 1) * np.where(np.arange(4) == position, slope, 1)

    x = gm.values([-1.0, 1.0, 1.0, -1.0])
    assert by_hand(lambda x: np.clip(x, -1, 1), vjp, x).status == "fail"


@pytest.mark.parametrize("size", [30, 3000])
@pytest.mark.parametrize("quarter", [1, 2, 3])
@pytest.mark.parametrize(
    ("function", "slope"),
    [
        (lambda x: 1 / (x - 1.0001), lambda x: -1 / (x - 1.0001) ** 2),
        (np.tan, lambda x: np.cos(x) ** -2),
        (lambda x: np.exp(10 * x), lambda x: 10 * np.exp(10 * x)),
    ],
)
def test_a_wrong_slope_is_not_lost_beside_far_larger_ones(function, slope, quarter, size):
    x = np.random.default_rng(quarter).uniform(-3, 3, size)
    wrong = np.argsort(np.abs(slope(x)))[size * quarter // 4]
    factor = np.where(np.arange(size) == wrong, 1.1, 1)
    assert by_hand(function, lambda u, x: u * slope(x), gm.values(x)).status == "pass"
    found = by_hand(function, lambda u, x: u * slope(x) * factor, gm.values(x))
    assert [finding.index for finding in found.findings] == [(wrong,)]


def test_a_small_element_may_be_rounded_on_the_scale_of_its_neighbours():
    def pixel(x):
        return np.floor((x + 1) * 8)

    x = gm.values([-1e-4, 0.8, -0.7, 0.9])  # in half precision the first lands on the next pixel
    assert by_hand(pixel, lambda u, x: 0 * u, x, eltype="float16").status == "pass"


def in_single(function):
    return lambda *arrays: function(*(x.astype(np.float32) for x in arrays)).astype(arrays[0].dtype)


def softmax(x):
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


@pytest.mark.parametrize(("factor", "status"), [(1, "pass"), (1.01, "fail")])
def test_a_function_that_casts_to_single_inside_is_still_decided(factor, status):
    def vjp(u, x):
        return factor * softmax(x) * (u - (u * softmax(x)).sum(-1, keepdims=True))

    found = by_hand(in_single(softmax), in_single(vjp), gm.array((6, 37)), eltype="float32")
    assert found.status == status
    assert status == "fail" or 0.001 < found.sensitivity < 0.01


def test_where_single_precision_hides_the_slope_a_reference_is_asked_for():
    vjp = in_single(lambda u, x: u * np.cos(x))
    found = by_hand(in_single(lambda x: np.sin(x) + 1e6), vjp, gm.array(50), eltype="float32")
    assert (found.status, found.sensitivity) == ("inconclusive", None)
    assert "below double precision; give the case a `reference`" in found.reason


@pytest.mark.parametrize("rows", [100, 5000])
@pytest.mark.parametrize("seed", range(4))
def test_many_wrong_entries_are_as_plain_as_one(rows, seed):
    picked = np.random.default_rng(seed).integers(0, rows, 200)

    def vjp(u, w):
        gradient = np.zeros_like(w)
        gradient[picked] += u  # a repeated row is counted once
        return gradient

    assert kinds(by_hand(lambda w: w[picked], vjp, gm.array((rows, 8)))) == ["gradient-mismatch"]


@pytest.mark.parametrize("eltype", ["float16", "float32"])
@pytest.mark.parametrize("size", [64, 1024])
def test_a_table_rounded_in_the_cell_s_eltype_is_no_fault(eltype, size):
    def window(x):
        return x * (1 - np.cos(np.linspace(0.01, 6.2, size, dtype=x.dtype))) / 2

    assert by_hand(window, lambda u, x: window(u), gm.array(size), eltype=eltype).status == "pass"


@pytest.mark.parametrize("position", range(8))
def test_nine_percent_in_one_bfloat16_element_is_not_put_down_to_conditioning(position):
    def vjp(u, x):
        factor = np.where((np.arange(8) == position) & (x.dtype != np.float64), 1.09, 1)
        return (3 * factor * u.astype(float) * x.astype(float) ** 2).astype(x.dtype)

    cube = dc.custom_vjp(lambda x: x * x * x)
    cube.defvjp(lambda x: (x * x * x, x), lambda x, u: (dc.asarray(vjp(*dc.to_numpy((u, x)))),))
    options = {"stack": "dualcast", "eltype": "bfloat16", "modes": ["reverse"]}
    found = verdict(lambda x: cube(x), gm.array(8, 1.5, 2), **options)
    assert [finding.index for finding in found.findings] == [(position,)]


@pytest.mark.parametrize("eltype", ELTYPES[:3])
@pytest.mark.parametrize("mistake", [np.abs, lambda u: -np.abs(u), lambda u: np.maximum(u, 0)])
def test_a_loss_whose_rule_mistakes_one_sign_of_its_cotangent_fails(eltype, mistake):
    loss = with_rules(lambda x: np.sum(x * x), lambda u, x: 2 * x * mistake(u))

    assert kinds(verdict(loss, gm.array(8), eltype=eltype)) == ["gradient-mismatch"]


def test_a_function_that_refuses_inputs_past_the_edge_is_judged_at_it():
    def check(slope):
        def labelled(p):
            if ((p < 0) | (p > 1)).any():
                raise ValueError("not a probability")
            return 3 * p

        return verdict(with_rules(labelled, lambda u, p: slope * u), gm.values([0.0, 0.3, 1.0]))

    assert (check(3).status, kinds(check(4))) == ("pass", ["gradient-mismatch"])


def test_a_cast_to_half_precision_inside_is_named():
    found = verdict(
        lambda x: x + dc.astype(dc.astype(x, dc.float16) * 3, x.dtype),
        gm.array(8),
        stack="dualcast",
    )

    assert (found.status, "half precision" in found.reason) == ("inconclusive", True)


@pytest.mark.parametrize("eltype", ELTYPES[:3])
@pytest.mark.parametrize("then", [dc.positive, nn.log_softmax])
def test_a_mask_of_the_lowest_number_raises_no_alarm(eltype, then):
    def masked(x):
        return then(dc.where(dc.arange(5) > 2, dc.finfo(x.dtype).min, x))

    assert verdict(masked, gm.array((3, 5)), stack="dualcast", eltype=eltype).status != "fail"
