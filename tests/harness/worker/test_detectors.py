"""The same lines are fallbacks, transfers or neither on every stack."""

import importlib
import linecache
import runpy
import sys
import types
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

import gradmatrix as gm
from gradmatrix.worker import stacks
from gradmatrix.worker.watch import Recorder, unwatched

pytestmark = pytest.mark.filterwarnings("ignore:.*[Ss]calar index")
PEERS = [pytest.param(name, marks=pytest.mark.peers) for name in ("torch", "jax")]
ON_CUDA = [
    pytest.param(f"{name}-cuda", marks=pytest.mark.gpu)
    for name in ("dualcast", "cupy", "torch", "jax")
]


def load(name):
    pytest.importorskip(name)
    return stacks.load(name)


def observe(place, function, **options):
    """`place` is the name of a stack, with `-cuda` after it for the GPU."""
    name, _, device = place.partition("-")
    stack = load(name)
    x = stack.from_numpy(np.arange(1.0, 7.0), "float32", device or "cpu")
    recorder = Recorder([stack], device or "cpu", **options)
    with recorder.as_current(), recorder.switched(True):
        function(stack.xp, x)
    assert recorder.detector == stack.detector + ("+cupti" if device else "")
    return recorder.findings()


@pytest.fixture(params=["dualcast", *PEERS, *ON_CUDA])
def place(request):
    return request.param


def marked(finding):
    return linecache.getline(finding.file, finding.line).rstrip().endswith("# here")


def item_loop(xp, x):
    return sum(x[i].item() for i in range(6))  # here


def iteration(xp, x):
    total = 0
    for v in x:  # here
        total = total + v


def loop_that_reads_nothing(xp, x):
    total = 0
    for i in range(6):
        total = total + x[i]  # here


def element_writes(xp, x):
    for i in range(6):
        x = x.at[i].set(0) if hasattr(x, "at") else assign(x, i)  # here


def assign(x, i):
    x[i] = 0  # here
    return x


def matrix_walk(xp, x):
    m = xp.reshape(x, (3, 2))
    return [float(m[i, j]) for i in range(3) for j in range(2)]  # here


@pytest.mark.parametrize(
    "function", [item_loop, iteration, loop_that_reads_nothing, element_writes, matrix_walk]
)
def test_a_walk_is_a_fallback(place, function):
    (finding,) = observe(place, function)

    assert (finding.kind, finding.phase) == ("scalar-fallback", "forward")
    assert (finding.count, finding.bytes) == (6, 24)
    assert marked(finding)


def convergence_check(xp, x):
    for _ in range(6):
        x = x / 2
        if xp.max(x) < 1e-9:  # here
            break


def check_of_one_element(xp, x):
    for _ in range(6):
        x = x / 2
        float(x[1])  # here


def logged_loss(xp, x):
    return [xp.sum(x * step).item() for step in range(6)]  # here


def bulk_copy(xp, x):
    return x.tolist()  # here


@pytest.mark.parametrize(
    ("function", "count"),
    [(convergence_check, 6), (check_of_one_element, 6), (logged_loss, 6), (bulk_copy, 1)],
)
def test_other_reads_are_transfers(place, function, count):
    (finding,) = observe(place, function)

    assert (finding.kind, finding.count) == ("host-transfer", count)
    assert finding.bytes == (6 if function is convergence_check else 24)
    assert marked(finding)


@pytest.mark.parametrize("name", ["dualcast", *PEERS])
def test_a_conversion_by_numpy_is_a_transfer(name):
    (finding,) = observe(name, lambda xp, x: np.asarray(x))  # here

    assert (finding.kind, finding.count, finding.bytes) == ("host-transfer", 1, 24)
    assert marked(finding)


@pytest.mark.parametrize("direction", ["memcpyDeviceToHost", "memcpyDefault"])
@pytest.mark.parametrize("place", ON_CUDA)
def test_a_walk_in_compiled_code_is_seen_on_cuda(place, direction):
    runtime, cell = pytest.importorskip("cupy").cuda.runtime, np.zeros(1, np.float32)

    def walk(xp, x):
        if place == "jax-cuda":
            x.block_until_ready()
        xp.sum(x)  # a launch must not end the watch
        start = x.__cuda_array_interface__["data"][0]
        for address in range(start, start + 24, 4):
            runtime.memcpy(cell.ctypes.data, address, 4, getattr(runtime, direction))  # here

    (finding,) = observe(place, walk)

    assert (finding.kind, finding.count, finding.bytes) == ("scalar-fallback", 6, 24)
    assert (marked(finding), cell[0]) == (True, 6)


@pytest.mark.parametrize("place", ON_CUDA)
@pytest.mark.parametrize("name", ["svd", "eigh", "eig"])
def test_what_cusolver_reads_is_no_fallback(place, name):
    def factorise(xp, x):
        matrix = x[0] * xp.sin(xp.reshape(xp.cumsum(xp.tile(x, (2400,)), 0), (120, 120)) ** 2)
        routine = getattr(xp.linalg, name, xp.linalg.qr)  # CuPy 13 has no eig
        with suppress(NotImplementedError):
            routine(xp.stack([matrix] * 3) if name == "eigh" else matrix)[0].tolist()

    assert not any(finding.failing for finding in observe(place, factorise))


@pytest.mark.parametrize("place", ON_CUDA)
def test_printing_is_a_transfer(place):
    assert [one.kind for one in observe(place, lambda xp, x: str(x))] == ["host-transfer"]


def a_few_named_elements(xp, x):
    a, b, c = x[:3]
    return x[0] * x[1] * x[2] * x[3] + a + b + c


def rows(xp, x):
    m = xp.reshape(x, (3, 2))
    return [xp.sum(row) for row in m], [m[i] for i in range(3)]


def columns_of_a_batch_of_one(xp, x):
    return [xp.reshape(x, (1, 6))[:, j] for j in range(6)]


def allowed(xp, x):
    with gm.allow_scalar():
        item_loop(xp, x)
    gm.allow_scalar()(item_loop)(xp, x)


def the_harness_itself(xp, x):
    with unwatched():
        item_loop(xp, x)


@pytest.mark.parametrize(
    "function", [a_few_named_elements, rows, columns_of_a_batch_of_one, allowed, the_harness_itself]
)
def test_these_are_neither(place, function):
    assert observe(place, function) == []


def test_reads_in_a_test_file_are_ignored(place):
    assert observe(place, item_loop, ignored=frozenset([__file__])) == []


@pytest.mark.parametrize("name", ["dualcast", PEERS[1]])
def test_a_loop_is_a_walk_under_grad_but_not_under_jit(name):
    stack = load(name)

    def total(x):
        return [sum(x[i] for i in range(6))]

    (finding,) = observe(name, lambda xp, x: stack.vjp(total, [x]))
    assert (finding.kind, finding.count) == ("scalar-fallback", 6)
    assert observe(name, lambda xp, x: stack.jit(total)(x)) == []


@pytest.mark.parametrize("place", ["dualcast", *PEERS, ON_CUDA[0], *ON_CUDA[2:]])
def test_a_walk_in_a_custom_gradient_is_in_the_backward_pass(place):
    def backward(g):
        return g * sum(float(g[i]) for i in range(6))  # here

    stack = load(place.partition("-")[0])
    library = importlib.import_module(stack.name)
    if stack.name == "torch":

        class Double(library.autograd.Function):
            forward = staticmethod(lambda context, x: 2 * x)
            backward = staticmethod(lambda context, g: backward(g))

        double = Double.apply
    else:
        double = library.custom_vjp(lambda x: 2 * x)
        double.defvjp(lambda x: (2 * x, None), lambda _, g: (backward(g),))

    (finding,) = observe(place, lambda xp, x: stack.vjp(lambda x: [double(x)], [x])[1]([x]))

    assert (finding.kind, finding.phase) == ("scalar-fallback", "backward")
    assert marked(finding)


@pytest.mark.peers
def test_ordinary_torch_training_raises_no_alarm():
    torch = pytest.importorskip("torch")

    def train(xp, x):
        weight = torch.ones(1, requires_grad=True)
        for (batch,) in torch.utils.data.DataLoader(torch.utils.data.TensorDataset(x), 3, True):
            torch.stack([(weight * batch * n).sum() for n in range(4)]).sum().backward()

    assert observe("torch", train) == []


@pytest.mark.parametrize("place", [PEERS[0], ON_CUDA[2]])
def test_a_walk_over_a_copy_on_the_host_is_one_transfer(place):
    def walk(xp, x):
        y = x.cpu()  # here
        return [y[i].item() for i in range(6)], y.numpy()

    (finding,) = observe(place, walk)

    assert (finding.kind, finding.count, finding.bytes) == ("host-transfer", 1, 24)
    assert marked(finding)


@pytest.mark.parametrize("place", [PEERS[0], ON_CUDA[2]])
@pytest.mark.parametrize("select", [lambda x: x[x > 2], lambda x: x.nonzero()])
def test_a_shape_that_depends_on_the_data_is_a_transfer(place, select):
    assert [one.kind for one in observe(place, lambda xp, x: select(x))] == ["host-transfer"]
    assert observe(place, lambda xp, x: x[x.long() - 1]) == []


@pytest.mark.peers
def test_what_jax_reads_in_order_to_compile_is_no_transfer():
    jax = pytest.importorskip("jax")

    assert observe("jax", lambda xp, x: jax.jit(lambda y: x * y)(x)) == []


@pytest.mark.peers
def test_watching_leaves_the_libraries_as_they_were():
    torch, jax = pytest.importorskip("torch"), pytest.importorskip("jax")
    owners = [torch.Tensor, type(jax.numpy.ones(1)), jax.core.Tracer]
    before = [dict(vars(owner)) for owner in owners], np.asarray
    for name in ("torch", "jax"):
        with pytest.raises(ZeroDivisionError):
            observe(name, lambda xp, x: 1 / 0)

    assert ([dict(vars(owner)) for owner in owners], np.asarray) == before


def test_cupy_walks_are_seen_without_a_copy(monkeypatch):
    class Array(np.ndarray):
        def get(self):
            return np.asarray(self)

    cupy = types.SimpleNamespace(ndarray=Array, array=lambda values: values.view(Array))
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    stack = runpy.run_path(str(Path(stacks.__file__).with_name("cupy.py")))["STACK"]
    monkeypatch.setattr(stacks, "load", lambda name: stack)

    for function in (loop_that_reads_nothing, element_writes):
        (finding,) = observe("cupy", function)
        assert (finding.kind, finding.count, marked(finding)) == ("scalar-fallback", 6, True)
    (finding,) = observe("cupy", lambda xp, x: x.get())
    assert (finding.kind, finding.bytes) == ("host-transfer", 24)
