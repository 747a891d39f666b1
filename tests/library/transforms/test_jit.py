import dataclasses

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dualcast as dc
from dualcast.transforms.jit import CACHED_SIGNATURES
from support.arrays import activity, assert_close, host


def counted(f):
    def wrapper(*args, **kwargs):
        wrapper.calls += 1
        return f(*args, **kwargs)

    wrapper.calls = 0
    return wrapper


def test_it_records_again_only_for_a_new_signature():
    f = counted(lambda x, scale, n: x * scale * n)
    compiled = dc.jit(f, static_argnums=2)
    x = dc.ones(2, dtype=dc.int8)
    assert [compiled(x, scale, 1).tolist() for scale in (2, 3)] == [[2, 2], [3, 3]]
    assert f.calls == 1
    assert compiled(x, 2, 1.0).dtype == compiled(x, 2.0, 1).dtype == dc.float64
    assert compiled(dc.ones(3, dtype=dc.int8), 2, 1).shape == (3,)
    assert f.calls == 4


def test_a_static_argument_may_come_by_name_or_position():
    compiled = dc.jit(lambda x, n: sum(x for _ in range(n)), static_argnames="n")
    assert compiled(2.0, 3) == compiled(2.0, n=3) == 6
    with pytest.raises(TypeError, match="hashable"):
        compiled(2.0, [3])


def test_the_cache_is_bounded():
    f = counted(lambda n: n)
    compiled = dc.jit(f, static_argnums=0)
    for n in [*range(CACHED_SIGNATURES + 1), CACHED_SIGNATURES, 0]:
        compiled(n)
    assert f.calls == CACHED_SIGNATURES + 2


def test_a_branch_on_a_traced_value_is_explained():
    with pytest.raises(dc.TracingError, match=r"a branch.*dc\.where.*static_argnums"):
        dc.jit(lambda x: x if x > 0 else -x)(1.0)


def test_an_array_left_behind_is_refused():
    left = []
    dc.jit(left.append)(dc.ones(2))
    with pytest.raises(dc.TracingError, match="left behind"):
        left[0] + 1


def test_changes_in_place_happen_in_order_on_every_call():
    state = dc.zeros(2)

    @dc.jit
    def step(x):
        before, fresh = state * 1, dc.asarray([1.0, 1.0])
        fresh += x
        state[...] = state + fresh
        return before, state * 1

    step(dc.ones(2))
    assert [one.tolist() for one in step(dc.ones(2))] == [[2, 2], [4, 4]]


MASKS, COUNTS, NUMBERS = ([True, False], [False, True]), ([1, 0], [1, 1]), (0, 1)
READERS = [
    (lambda x, m: x[m], MASKS),
    (lambda x, m: x.at[m].add(1), MASKS),
    (lambda x, m: dc.nonzero(m)[0], MASKS),
    (lambda x, m: dc.flatnonzero(m), MASKS),
    (lambda x, n: dc.repeat(x, n), COUNTS),
    (lambda x, n: dc.unique(n), COUNTS),
    (lambda x, n: x[n], COUNTS),
    (lambda x, n: x[[n, n]], COUNTS),
    (lambda x, n: x * dc.asarray(n), COUNTS),
    (lambda x, n: x * dc.asarray([n, n]), COUNTS),
    (lambda x, n: x.at[:].set(n), COUNTS),
    (lambda x, k: dc.zeros(k), NUMBERS),
    (lambda x, k: x * k, NUMBERS),
    (lambda x, k: x[k, ...], NUMBERS),
    (lambda x, k: dc.roll(x, k), NUMBERS),
]
OWN_READERS = [lambda x, k: x * float(k), lambda x, k: x if k else -x, lambda x, k: x[k:]]


@pytest.mark.parametrize(
    ("make", "read", "states"),
    [
        *((make, *reader) for make in (dc.asarray, np.array) for reader in READERS),
        *((dc.asarray, read, NUMBERS) for read in OWN_READERS),
    ],
)
def test_a_captured_array_is_read_afresh_even_where_python_needs_it(make, read, states):
    x, captured = dc.asarray([10.0, 20]), make(states[0])
    f = counted(lambda x: read(x, captured))
    compiled = dc.jit(f)
    for state in states * 2:
        captured[...] = state
        assert_close(compiled(x), read(x, captured))
    assert f.calls <= 2


def test_a_value_is_read_before_the_function_changes_it_or_not_at_all(device):
    k = dc.asarray(1.0)

    def before(target):
        seen = float(k)
        target += 1
        return target * seen

    def after(target):
        target += 1
        return target * float(k)

    compiled = dc.jit(before)
    assert [compiled(k).item() for _ in range(2)] == [2, 6]
    compiled = dc.jit(after)
    assert compiled(dc.asarray(1.0)).item() == 6
    for refused in (lambda: compiled(k), dc.jit(lambda: after(k))):
        with pytest.raises(dc.TracingError, match="in place and then needs its value"):
            refused()
    assert k.item() == 3


def test_results_are_arrays_of_their_own():
    x = dc.zeros(2)
    same, view, first, second = dc.jit(lambda x: (x, x[:1], *[x + 1] * 2))(x)
    x += 5
    first += 1
    assert [one.tolist() for one in (same, view, first, second)] == [[0, 0], [0], [2, 2], [1, 1]]


def test_it_can_be_differentiated_from_outside():
    assert dc.grad(lambda a: dc.jit(lambda x: a * x * x)(a))(2.0) == 12


def sigmoid(x):
    return 1 / (1 + dc.exp(-x))


def gated(c, f, i, g):
    u = sigmoid(i) * dc.tanh(g)
    return dc.sum(dc.where(c > 0.75, sigmoid(f) * c + u, u))


N = 4096
WORKLOADS = {
    "polynomial": (
        lambda x, c: dc.sum(dc.broadcast(dc.evalpoly, x, dc.Ref(c))),
        [(N, "f4"), (8, "f4")],
    ),
    "complex": (
        lambda z, w: dc.sum(dc.abs(dc.exp(z) * dc.log(z + 2) + w * z) ** 2),
        [(N, "c8"), (N, "f4")],
    ),
    "gated": (gated, [(N, "f4")] * 4),
}


@pytest.mark.parametrize("name", WORKLOADS)
def test_a_value_and_its_gradients_are_one_kernel_with_no_temporary(name, device):
    f, specs = WORKLOADS[name]
    rng = np.random.default_rng(0)
    args = [dc.asarray(rng.uniform(size=size), dtype=dtype) for size, dtype in specs]
    eager = dc.value_and_grad(f, tuple(range(len(args))))
    compiled = dc.jit(eager)
    with activity() as seen:
        value, gradients = compiled(*args)
    assert seen.launches == 1
    assert seen.allocated == value.nbytes + sum(x.nbytes for x in args)
    expected, expected_gradients = eager(*args)
    for found, wanted in zip([value, *gradients], [expected, *expected_gradients], strict=True):
        assert_close(found, wanted, 1e-5, 1e-6)


def test_the_gradient_of_a_norm_stores_nothing_of_full_size(device):
    x, y = dc.ones(N, dtype=dc.float32), dc.full(N, 3 + 4j, dtype=dc.complex64)
    compiled = dc.jit(dc.value_and_grad(lambda a, x, y: dc.linalg.norm(dc.Diagonal(a * x) @ y)))
    with activity() as seen:
        value, slope = compiled(2.0, x, y)
    assert_close(value, 640, 1e-6)
    assert_close(slope, 320, 1e-6)
    assert seen.allocated < N


def test_a_long_program_is_cut_into_kernels_of_bounded_size():
    def iterate(x):
        for step in range(300):
            x = dc.sin(x) + 0.1
            if step % 10 == 0:
                x = x / dc.sum(x)
        return dc.sum(x * x)

    x = np.linspace(0.1, 1, 5)
    assert_close(dc.jit(dc.grad(iterate))(x), dc.grad(iterate)(x), 1e-9)


STEPS = [
    lambda a, b: a * b,
    lambda a, b: a + b,
    lambda a, b: dc.sin(a),
    lambda a, b: dc.where(a > b, a, 0.5),
    lambda a, b: dc.sum(a),
    lambda a, b: dc.sum(a, axis=-1, keepdims=True) if a.ndim else a,
    lambda a, b: dc.sum(a, axis=0) if a.ndim else a,
    lambda a, b: a.T if a.ndim == 2 else a[None],
    lambda a, b: dc.broadcast_to(a, (3, 3)),
    lambda a, b: dc.broadcast_to(a, (3, 3)) @ dc.broadcast_to(b, (3, 3)),
    lambda a, b: dc.broadcast(dc.evalpoly, a, dc.Ref(dc.reshape(b, (-1,)))) / 9,
    lambda a, b: (a * 1).__imul__(dc.sum(b)),
    lambda a, b: dc.astype(a, dc.float32),
]
PICK = st.integers(0, 30)


@settings(max_examples=120, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.sampled_from(STEPS), PICK, PICK), min_size=1, max_size=12), PICK)
def test_fusion_changes_no_result(program, extra):
    def f(*values):
        values = list(values)
        for step, first, second in program:
            values.append(step(values[-1 - first % len(values)], values[second % len(values)]))
        return dc.sum(values[-1]), values[extra % len(values)]

    rng = np.random.default_rng(0)
    args = [dc.asarray(rng.uniform(-1, 1, shape)) for shape in [(3, 3), (3,), (3, 1), ()]]
    for eager in (f, dc.value_and_grad(f, (0, 1, 2, 3), has_aux=True)):
        dc.tree_map(same, dc.jit(eager)(*args), eager(*args))


def same(found, expected):
    assert found.dtype == expected.dtype
    assert_close(host(found), expected, 1e-5, 1e-6)


def test_a_traced_integer_has_pythons_negative_powers():
    assert dc.jit(lambda n: n**-1)(2) == 0.5
    with pytest.raises(ValueError, match="negative integer powers"):
        dc.arange(3) ** -1


def outcome(f, *args):
    try:
        found = host(f(*args))
    except (OverflowError, ValueError, ZeroDivisionError) as error:
        return type(error)
    return found.dtype, found.tolist()


@pytest.mark.parametrize("eltype", ["uint8", "int32", "uint64", "float32"])
@pytest.mark.parametrize(
    "f",
    [
        lambda x, n: x < n,
        lambda x, n: n - 1 >= x,
        lambda x, n: x == n,
        lambda x, n: x + n,
        lambda x, n: (x // x * 2) ** (n % 5 - 2),
        lambda x, n: x * 10 ** (n % 5 - 2),
        lambda x, n: dc.clip(x, 0, n),
        lambda x, n: dc.clip(x, n, None),
        lambda x, n: dc.clip(x, -n, n),
        lambda x, n: dc.where(x > 50, x, n),
        lambda x, n: x.at[:].set(n),
        lambda x, n: dc.full_like(x, n),
        lambda x, n: dc.asarray(n, x.dtype),
        lambda x, n: dc.isin(x, n),
        lambda x, n: (n > 0) + (n > 1),
        lambda x, n: (n > 0) - (n < 0),
        lambda x, n: (-(n > 0) * True << 9) + ((n > 0) & (n < 9)),
        lambda x, n: 7 // n + 7 % n,
        lambda x, n: 256 >> n,
    ],
)
def test_python_integers_and_booleans_compute_as_in_a_plain_call(f, eltype):
    x, compiled = dc.asarray([44, 100], eltype), dc.jit(f)
    for n in (1, 2, 0, -1, 100, 256, 300, 2**31, -(2**31) - 1):
        assert outcome(compiled, x, n) == outcome(f, x, n)


def test_a_bound_of_clip_does_not_wrap_round_beside_an_array():
    def f(x, n):
        return dc.clip(x, n, x)

    x = dc.asarray([100], dc.uint8)
    assert outcome(f, x, 300) is outcome(dc.jit(f), x, 300) is OverflowError


def test_an_integer_is_recorded_again_only_when_it_changes_its_meaning():
    f = counted(lambda x, n: x * 10**-n)
    compiled, x = dc.jit(f), dc.ones(1)
    assert [compiled(x, n).item() for n in (2, 1, -1, -2, 3)] == [0.01, 0.1, 10, 100, 0.001]
    assert f.calls == 2


def test_comparisons_of_a_differentiated_number_count():
    slope = dc.grad(lambda a: a * ((a > 0) + (a > 1)))
    assert slope(2.0) == dc.jit(slope)(2.0) == 2


def test_static_fields_that_are_equal_but_compute_differently():
    @dataclasses.dataclass
    class Scaled:
        x: dc.Array
        factor: float = dataclasses.field(metadata={"static": True})

    f, x = dc.jit(lambda model: model.x * model.factor), dc.asarray([1])
    assert [f(Scaled(x, factor)).dtype for factor in (1, 1.0)] == [dc.int64, dc.float64]


@dataclasses.dataclass(frozen=True)
class Setting:
    compared: object = None
    ignored: object = dataclasses.field(default=None, compare=False)


@pytest.mark.parametrize("pair", [(2, 2.0), (1, True), (np.float32(0), np.float32(-0.0))])
@pytest.mark.parametrize(
    "hold",
    [
        lambda value: value,
        Setting,
        lambda value: (Setting(Setting(value)),),
        lambda value: Setting(ignored=[{"key": value}]),
        lambda value: frozenset([value]),
    ],
)
def test_static_values_and_keys_that_are_equal_but_compute_differently(hold, pair):
    static = dc.jit(lambda held: repr(held), static_argnums=0)
    keyed = dc.jit(lambda table: repr(*table))
    for held in map(hold, pair):
        assert static(held) == keyed({held: 1.0}) == repr(held)


def test_equal_static_dataclasses_share_a_recording():
    f = counted(lambda setting: 0)
    compiled = dc.jit(f, static_argnums=0)
    for _ in range(2):
        compiled(Setting(2.0, [1]))
    assert f.calls == 1


def test_an_object_whose_arrays_would_go_stale_is_refused():
    class Model:
        def __init__(self):
            self.layers = [dc.asarray(2.0)]

        def __call__(self, x):
            return self.layers[0] * x

    with pytest.raises(TypeError, match="dataclass"):
        dc.jit(Model.__call__)(Model(), 3.0)
    assert dc.jit(Model.__call__, static_argnums=0)(Model(), 3.0).item() == 6


def test_its_options_make_a_decorator():
    @dc.jit(static_argnums=1)
    def head(x, count):
        return x[:count] * 2

    assert head(dc.arange(3), 2).tolist() == [0, 2]
