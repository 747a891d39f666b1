"""`gm.check_gradient`, and the oracle on PyTorch and JAX."""

import dataclasses
import runpy
from pathlib import Path

import numpy as np
import pytest

import gradmatrix as gm
from gradmatrix.cases import ELTYPES
from gradmatrix.worker import stacks
from gradmatrix.worker.oracle import judge
from support.judging import verdict

ROOT = Path(__file__).parents[3]


def test_it_raises_on_a_fault_and_points_at_the_call():
    x = np.array([1.0, 2.0], np.float32)
    assert gm.check_gradient(np.square, x, vjp=lambda u, x: 2 * u * x).status == "pass"
    with pytest.raises(AssertionError, match=r"constant factor 0\.5") as raised:
        gm.check_gradient(np.square, x, vjp=lambda u, x: u * x)
    assert raised.value.verdict.findings[0].file == __file__
    assert x.tolist() == [1, 2]


def test_it_never_passes_in_silence_without_a_check():
    with pytest.raises(TypeError, match="no autodiff"):
        gm.check_gradient(np.square, np.ones(2))
    with pytest.raises(TypeError, match="no input takes a gradient"):
        gm.check_gradient(np.square, np.arange(2), stacks=["autograd"])
    with pytest.warns(UserWarning, match="random"):
        gm.check_gradient(lambda x: x * np.random.rand(2), np.ones(2), stacks=["autograd"])


def test_empty_arrays_pass():
    assert gm.check_gradient(lambda x: 2 * x, np.ones((0, 3)), stacks="autograd").status == "pass"


@pytest.mark.peers
def test_a_module_s_parameters_are_checked_by_name_and_left_as_they_were():
    torch = pytest.importorskip("torch")

    class Scale(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.gain = torch.nn.Parameter(torch.ones(3))

        def forward(self, x):
            return x * (self.gain + self.gain.detach())

    torch.manual_seed(0)
    layers = [torch.nn.Linear(4, 3), torch.nn.BatchNorm1d(3), torch.nn.ReLU()]
    x, model = torch.randn(5, 4), torch.nn.Sequential(*layers)
    before = {name: value.clone() for name, value in model.state_dict().items()}
    assert gm.check_gradient(model, x).status == "pass"
    assert all(torch.equal(before[name], value) for name, value in model.state_dict().items())
    with pytest.raises(AssertionError, match=r"gradient for 3\.gain\["):
        gm.check_gradient(torch.nn.Sequential(*layers, Scale()), x)


@pytest.mark.peers
@pytest.mark.parametrize("reentrant", [True, False])
def test_a_checkpoint_is_judged_and_leaves_no_gradient_behind(reentrant):
    torch = pytest.importorskip("torch")
    from torch.utils.checkpoint import checkpoint

    class Block(torch.nn.Linear):
        def forward(self, x):
            return checkpoint(lambda x: self.inner(x).sin(), x, use_reentrant=reentrant)

        def inner(self, x):
            return super().forward(x)

    def closing_over(x):
        return checkpoint(block.inner, x, use_reentrant=reentrant) * block.bias

    torch.manual_seed(0)
    x, block = torch.randn(2, 3), Block(3, 3)
    block.bias.grad = torch.ones(3)
    assert gm.check_gradient(block, x).status == "pass"
    block.double()
    earlier = block.bias.grad
    assert gm.check_gradient(closing_over, x.double()).status == "pass"
    assert block.weight.grad is None and block.bias.grad is earlier and earlier.tolist() == [1] * 3
    with pytest.raises(AssertionError, match=r"constant factor 0\.5"):
        gm.check_gradient(
            lambda x: checkpoint(lambda y: y * y.detach(), x, use_reentrant=reentrant), x
        )


@pytest.mark.peers
@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_scripted_tied_and_recurrent_modules_are_judged_and_a_lazy_one_is_explained():
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    x, tied = torch.randn(5, 3), torch.nn.Sequential(torch.nn.Linear(3, 3), torch.nn.Linear(3, 3))
    tied[1].weight = tied[0].weight
    scripted = torch.jit.script(torch.nn.Sequential(tied[0], torch.nn.BatchNorm1d(3)))
    for module in (scripted, tied, torch.nn.GRU(3, 2)):
        before, state = module(x)[0], {k: v.clone() for k, v in module.state_dict().items()}
        assert gm.check_gradient(module, x).status == "pass"
        assert all(torch.equal(state[name], one) for name, one in module.state_dict().items())
        assert torch.equal(module(x)[0], before)
    with pytest.raises(TypeError, match="call it once"):
        gm.check_gradient(torch.nn.LazyLinear(2), x)


@pytest.mark.peers
@pytest.mark.parametrize("stack", ["torch", "jax"])
def test_a_mixed_pair_passes_at_second_order(stack):
    pytest.importorskip(stack)
    inputs = gm.array(3), gm.array(3, eltype="other")
    options = {"stack": stack, "eltype": "float32+complex64", "order": 2}
    found = verdict(lambda xp, x, z: xp.exp(x * z), *inputs, **options)
    assert (found.status, found.checked) == (
        "pass",
        ("value", "reverse", "forward", "second-order"),
    )


@pytest.mark.peers
def test_pytorch_s_real_faults_are_found():
    if not pytest.importorskip("torch").__version__.startswith("2.13."):
        pytest.skip("these are faults of PyTorch 2.13")
    found = {}
    for case in runpy.run_path(str(ROOT / "cases/peers/torch_faults.py"))["__gradmatrix_cases__"]:
        first = judge(case, stacks.load("torch"), "cpu", *case.labels(ELTYPES)).findings[0]
        found[case.name] = (first.check, first.expected)
    assert found == {
        "torch_logcumsumexp_jvp": ("forward", "1"),
        "torch_logaddexp_second": ("second-order", "0"),
        "torch_dist_real_complex": ("reverse", None),
        "torch_repeated_index_bfloat16": ("reverse", "5000"),
        "torch_scatter_amax_excluded_tie": ("reverse", "1"),
    }


@pytest.mark.peers
def test_the_scored_set_has_no_false_alarm_and_no_miss(monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    scored = runpy.run_path(str(ROOT / "benchmarks/oracle_scored.py"))
    with pytest.warns(UserWarning, match="inconclusive"):
        counts = scored["score"](scored["ours"], "torch", seed=0)
    assert set(counts) == {("right", "pass"), ("right", "inconclusive"), ("wrong", "fail")}
    assert counts["right", "inconclusive"] < counts["right", "pass"] / 15


@pytest.mark.peers
@pytest.mark.parametrize("name", ["torch", "jax"])
def test_a_seed_that_draws_other_numbers_in_double_is_named_and_hides_no_other_fault(name):
    library = pytest.importorskip(name)

    def noisy(x):
        if name == "jax":
            return x * library.random.uniform(library.random.key(0), x.shape, x.dtype)
        return x * library.rand(4, dtype=x.dtype, generator=library.Generator().manual_seed(0))

    found = verdict(noisy, gm.array(4), stack=name, eltype="float32")
    assert (found.status, "random" in found.reason) == ("inconclusive", True)
    found = verdict(lambda x: x * x.dtype.itemsize, gm.array(4), stack=name, eltype="float32")
    assert [finding.kind for finding in found.findings][:1] == ["value-mismatch"]


@pytest.mark.peers
def test_inference_mode_is_left_for_the_check():
    torch = pytest.importorskip("torch")
    with torch.inference_mode():
        assert gm.check_gradient(torch.sin, torch.ones(3)).status == "pass"
        assert torch.is_inference_mode_enabled()


@pytest.mark.peers
def test_a_gradient_that_is_spread_over_both_triangles_says_what_to_do():
    torch = pytest.importorskip("torch")
    with pytest.raises(AssertionError, match="symmetric"):
        gm.check_gradient(torch.linalg.cholesky, torch.eye(3) + 1)


@pytest.mark.peers
def test_jax_runs_single_precision_in_the_projects_own_mode():
    jax = pytest.importorskip("jax")

    def products(x):
        return jax.lax.scan(lambda last, one: (one, last * one), jax.numpy.zeros(()), x)[1]

    assert gm.check_gradient(products, jax.numpy.arange(3.0), dtype="float32").status == "pass"


@dataclasses.dataclass(slots=True)
class Holder:
    content: object


def test_an_array_that_an_object_hides_is_refused():
    def scaled(x, options):
        return x * options["layer"].content[0]

    x = np.ones(2)
    with pytest.raises(TypeError, match=r"input 1\['layer'\] is a Holder"):
        gm.check_gradient(scaled, x, {"layer": Holder([x])}, stacks="autograd")
    plain = {"layer": Holder([np.float64(2), np.arange(2), np.sin, scaled])}
    assert gm.check_gradient(scaled, x, plain, stacks="autograd").status == "pass"


@pytest.mark.peers
def test_a_module_s_parameters_are_checked_through_a_method_and_refused_in_an_input():
    torch = pytest.importorskip("torch")

    class Model(torch.nn.Linear):
        def loss(self, x):
            return self(x).sum() + (self.bias * self.bias.detach()).sum()

    torch.manual_seed(0)
    model, x = Model(3, 2), torch.randn(3, requires_grad=True)
    assert gm.check_gradient(model.forward, x).status == "pass"
    with pytest.raises(AssertionError, match=r"gradient for bias\["):
        gm.check_gradient(model.loss, x)
    with pytest.raises(TypeError, match="input 0 is a Model"):
        gm.check_gradient(Model.loss, model, x)
    data = Holder(torch.ones(3))
    assert gm.check_gradient(lambda x, data: x * data.content, x, data).status == "pass"


@pytest.mark.peers
def test_jax_s_inputs_may_be_numpy_arrays_keys_and_compiled_functions():
    jax = pytest.importorskip("jax")

    def layer(key, activation, weight, x):
        return activation(weight * x) * jax.lax.stop_gradient(weight)

    given = jax.random.key(0), jax.nn.softplus
    with pytest.raises(AssertionError, match=r"gradient for weight\["):
        gm.check_gradient(layer, *given, np.ones(2), jax.numpy.ones(2))
    assert gm.check_gradient(lambda key, f, x: f(x), *given, jax.numpy.ones(2)).status == "pass"


@pytest.mark.peers
@pytest.mark.parametrize(
    ("outcome", "status"),
    [
        (lambda tangent: 2 * tangent, "pass"),
        (NotImplementedError(), "pass"),
        (RuntimeError("forward AD is unsupported"), "pass"),
        (AttributeError("no attribute 'saved'"), "fail"),
        (lambda tangent: tangent.sum(), "fail"),
    ],
)
def test_a_forward_rule_may_decline_but_not_break(outcome, status):
    torch = pytest.importorskip("torch")

    class Double(torch.autograd.Function):
        forward = backward = staticmethod(lambda ctx, x: 2 * x)

        @staticmethod
        def jvp(ctx, tangent):
            if isinstance(outcome, Exception):
                raise outcome
            return outcome(tangent)

    found = verdict(lambda x: Double.apply(x), gm.array(3), stack="torch")
    assert found.status == status
    assert [one.check for one in found.findings] == ["forward"] * (status == "fail")
