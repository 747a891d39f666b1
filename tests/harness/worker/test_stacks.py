"""Every stack speaks one convention."""

import subprocess
import sys
from functools import partial

import numpy as np
import pytest

import gradmatrix as gm
from gradmatrix.worker import stacks

PEERS = [pytest.param(name, marks=pytest.mark.peers) for name in ("torch", "jax")]


@pytest.fixture(params=["dualcast", "autograd", *PEERS])
def stack(request):
    pytest.importorskip(request.param)
    loaded = stacks.load(request.param)
    with loaded.using("cpu"):
        yield loaded


def native(stack, values):
    values = np.array(values)
    return stack.from_numpy(values, values.dtype.name, "cpu")


def plain(stack, arrays):
    return [stack.to_numpy(array).tolist() for array in arrays]


def gradients(stack, z):
    """Of a |z|² + Re⟨i, z²⟩ at a = 1, in z and in a: 2z + 2i conj(z), and |z|²."""
    xp = stack.xp

    def function(z, a):
        return [xp.sum(xp.real(z * xp.conj(z))) * a, z * z]

    _, pullback = stack.vjp(function, [z, 1])
    return pullback([native(stack, 1.0), native(stack, [1j])])


def test_the_adjoint_is_under_the_real_inner_product(stack):
    assert plain(stack, gradients(stack, native(stack, [1 + 2j]))) == [[6 + 6j], 5]


def test_reverse_over_reverse(stack):
    _, pullback = stack.vjp(lambda z: gradients(stack, z), [native(stack, [1 + 2j])])

    assert plain(stack, pullback([native(stack, [1 + 0j]), native(stack, 1.0)])) == [[4 + 6j]]


def test_forward_over_reverse(stack):
    z, direction = native(stack, [1 + 2j]), native(stack, [1j])
    _, tangents = stack.jvp(lambda z: gradients(stack, z), [z], [direction])

    assert plain(stack, tangents) == [[2 + 2j], 4]


def test_unused_inputs_and_constant_outputs_have_zero_derivatives(stack):
    x, one = native(stack, [3.0]), native(stack, [1.0])

    def function(used, unused):
        return [2 * used, native(stack, [7.0])]

    assert plain(stack, stack.vjp(function, [x, x])[1]([one, one])) == [[2], [0]]
    assert plain(stack, stack.jvp(function, [x, x], [one, one])[1]) == [[2], [0]]


def test_every_eltype_makes_the_round_trip_as_a_copy(stack):
    for eltype in stack.eltypes:
        values = np.array([1.5, -3.0])
        array = stack.from_numpy(values, eltype, "cpu")
        values[0] = stack.to_numpy(array)[1] = 0

        assert stack.is_array(array)
        assert (stack.eltype_of(array), stack.device_of(array)) == (eltype, "cpu")
        assert stack.to_numpy(array).tolist() == [1.5, -3.0]
        assert stack.to_numpy(array).dtype == ("float32" if eltype == "bfloat16" else eltype)
    assert stacks.owner(array).name == ("numpy" if stack.name == "autograd" else stack.name)


def test_only_a_plain_lack_excuses_an_error(stack):
    with pytest.raises(AttributeError) as missing:
        stack.xp.no_such_function(1)
    with pytest.raises(Exception) as mistaken:
        stack.xp.matmul(native(stack, [[1.0, 2.0]]), native(stack, [[1.0, 2.0]]))

    assert bool(stack.lacks(missing.value)) == (stack.name != "dualcast")
    assert stack.lacks(mistaken.value) is None


def test_autograds_wrong_derivatives_come_back_as_it_gives_them():
    from autograd.extend import defjvp, defvjp, primitive

    faulty = primitive(lambda x: x)
    defvjp(faulty, lambda answer, x: lambda g: np.ones(3))
    defjvp(faulty, lambda g, answer, x: 1j * g)
    x = np.ones(1)
    _, pullback = stacks.load("autograd").vjp(lambda x, y: [faulty(x) + y], [x, x])

    assert [gradient.shape for gradient in pullback([x])] == [(3,), (1,)]
    assert stacks.load("autograd").jvp(lambda x: [faulty(x)], [x], [x])[1] == [1j]


@pytest.mark.peers
def test_jax_is_left_in_the_mode_that_the_project_chose():
    jax = pytest.importorskip("jax")
    before = jax.numpy.ones(1).dtype
    with stacks.load("jax").using("cpu"):
        assert jax.numpy.ones(1).dtype == "float64"

    assert jax.numpy.ones(1).dtype == before


@pytest.mark.peers
def test_a_torch_function_may_overwrite_its_input():
    pytest.importorskip("torch")
    stack = stacks.load("torch")
    x = native(stack, [3.0])

    assert plain(stack, stack.vjp(lambda x: [x.mul_(2)], [x])[1]([x])) == [[6]]
    assert plain(stack, [x]) == [[3]]


@pytest.mark.peers
def test_torch_compiles_every_cell_and_admits_that_it_has_no_forward_mode(monkeypatch):
    torch = pytest.importorskip("torch")
    stack, graphs = stacks.load("torch"), []

    def backend(graph, inputs):
        graphs.append(graph)
        return graph.forward

    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=backend))
    for rank in range(1, 11):
        x = torch.ones((1,) * rank)
        compiled = stack.jit(lambda x: [x.sin()])
        compiled(x)

    assert len(graphs) == 10
    with pytest.raises(NotImplementedError, match="forward mode"):
        stack.jvp(compiled, [x], [x])


def test_public_names_resolve_and_cost_nothing_until_used():
    script = "import sys, gradmatrix.pytest_plugin; sys.exit('numpy' in sys.modules)"
    subprocess.run(
        [sys.executable, "-c", f"import sys; sys.path = {sys.path}; {script}"], check=True
    )

    assert all(callable(getattr(gm, name)) for name in gm.__all__)
