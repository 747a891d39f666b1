"""Score the oracle, gradcheck and check_grads on right and wrong gradients, at their defaults.

    python benchmarks/oracle_scored.py [--seed N] [--stack torch|jax] [--no-peers]

Every judge checks first-order reverse mode. It needs the `peers` dependency group.
"""

import argparse
import warnings
from collections import Counter
from collections.abc import Callable
from typing import Any

from oracle_set import Entry, entries

from gradmatrix.worker import stacks
from gradmatrix.worker.oracle import check_gradient


def planted(name: str, entry: Entry) -> Callable[[Any], Any]:
    """The entry's function on a stack, with the fault in its backward pass."""
    xp, fault = stacks.load(name).xp, entry.fault
    if fault is None:
        return lambda x: entry.function(xp, x)
    if name == "jax":
        import jax

        tap = jax.custom_vjp(lambda x: x)
        tap.defvjp(lambda x: (x, None), lambda _, gradient: (fault(xp, gradient),))
    else:
        import torch

        class Tap(torch.autograd.Function):
            forward = staticmethod(lambda _, x: x.clone())
            backward = staticmethod(lambda _, gradient: fault(xp, gradient))

        tap = Tap.apply
    return lambda x: entry.function(xp, tap(x))


def ours(function: Callable[[Any], Any], x: Any) -> str:
    return check_gradient(function, x, modes=["reverse"]).status


def gradcheck(function: Callable[[Any], Any], x: Any) -> str:
    import torch

    passed = torch.autograd.gradcheck(function, x.requires_grad_(), raise_exception=False)
    return "pass" if passed else "fail"


def check_grads(function: Callable[[Any], Any], x: Any) -> str:
    import jax.numpy as jnp
    from jax.test_util import check_grads

    check_grads(lambda x: function(jnp.asarray(x)), (x,), order=1, modes=["rev"])
    return "pass"


def score(judge: Callable[..., str], name: str, seed: int) -> Counter[tuple[str, str]]:
    stack, counts = stacks.load(name), Counter[tuple[str, str]]()
    for entry in entries(seed):
        with stack.using("cpu"):
            try:
                x = stack.from_numpy(entry.values, entry.eltype, "cpu")
                status, detail = judge(planted(name, entry), x), ""
            except AssertionError as error:
                status, detail = "fail", str(error)
        counts["wrong" if entry.fault else "right", status] += 1
        if judge is ours and status != ("fail" if entry.fault else "pass"):
            print(f"  {status}: {entry.name}, {entry.eltype} {detail}")
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--stack", choices=["torch", "jax"])
    parser.add_argument("--no-peers", action="store_true")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for name, peer in (("torch", gradcheck), ("jax", check_grads)):
        for judge in (ours, peer)[: 2 - options.no_peers] * (options.stack in (None, name)):
            counts = score(judge, name, options.seed)
            totals = Counter(kind for kind, _ in counts.elements())
            print(
                f"{'gradmatrix' if judge is ours else judge.__name__} on {name}: "
                f"of {totals['right']} right, {counts['right', 'fail']} false alarms and "
                f"{counts['right', 'inconclusive']} inconclusive; "
                f"of {totals['wrong']} wrong, {counts['wrong', 'pass']} missed and "
                f"{counts['wrong', 'inconclusive']} inconclusive"
            )


if __name__ == "__main__":
    main()
