"""Score the oracle on the OpInfo samples that ship in PyTorch's wheel.

    python benchmarks/oracle_opinfo.py [--samples N] [--seed N] [--every N] [--op NAME]

Each sample's gradient is judged as it is, and once more with a fault planted in all of it: a
conjugation, or a factor of 1.001 (1.1 in half precision). It needs PyTorch and expecttest.
"""

import argparse
import random
import time
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import compress
from typing import Any

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_leaves, tree_map

from gradmatrix.worker.oracle import Verdict, check_gradient

ELTYPES = (torch.float16, torch.bfloat16, torch.float32, torch.float64, torch.complex64)
MOST_ELEMENTS = 2000
# Their gradients are not those of their values, and PyTorch's own gradient test does not pass them.
LEFT_OUT = {
    "as_strided.partial_views",  # it reads memory outside its input
    "as_strided_scatter",  # PyTorch expects its own test of it to fail
    *(f"nn.functional.max_unpool{rank}d" for rank in (1, 2, 3)),  # the indices repeat
    *("normal", "normal.number_mean"),  # the gradient is defined as 0
}


class Tap(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: torch.Tensor, fault: Callable[..., Any]) -> torch.Tensor:
        context.fault = fault
        return x.clone()

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> Any:
        return context.fault(gradient), None


def is_variable(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.requires_grad


def as_function(op: Any, sample: Any) -> Callable[..., Any]:
    """With the wrappers by which PyTorch's own tests symmetrise inputs and mask outputs."""

    def function(first: Any, args: Any, kwargs: Any) -> Any:
        output = op.gradcheck_wrapper(op.get_op(), first, *args, **kwargs)
        return sample.output_process_fn_grad(output)

    return function


def tracked(function: Callable[..., Any], inputs: Any) -> Callable[..., Any]:
    """Without the outputs that PyTorch marks as not differentiable, which gradcheck drops too."""
    kept = list(map(is_variable, tree_leaves(function(*inputs))))
    return lambda *inputs: list(compress(tree_leaves(function(*inputs)), kept))


def planted(function: Callable[..., Any], fault: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *inputs: function(
        *tree_map(lambda x: Tap.apply(x, fault) if is_variable(x) else x, inputs)
    )


def gradients(function: Callable[..., Any], inputs: Any) -> torch.Tensor | None:
    """All of one gradient, or None if PyTorch cannot take it or the sample is not dense."""
    tensors = [x for x in tree_leaves(inputs) if isinstance(x, torch.Tensor)]
    if any(x.layout != torch.strided or x.numel() > MOST_ELEMENTS for x in tensors):
        return None
    try:
        outputs = [y for y in tree_leaves(function(*inputs)) if is_variable(y)]
        variables = list(filter(is_variable, tensors))
        weights = [torch.randn_like(y) for y in outputs]
        found = torch.autograd.grad(outputs, variables, weights, allow_unused=True)
        flat = torch.cat([g.flatten().to(torch.complex128) for g in found if g is not None])
    except Exception:
        return None
    return flat if flat.numel() else None


def samples(options: argparse.Namespace) -> Iterator[tuple[str, Any, Any, torch.Tensor]]:
    ops = [op for op in op_db if op.supports_autograd and options.op in (None, op.full_name)]
    ops = [op for op in ops if op.full_name not in LEFT_OUT]
    for op in ops[options.seed % options.every :: options.every]:
        for dtype in (one for one in ELTYPES if one in op.supported_backward_dtypes("cpu")):
            torch.manual_seed(options.seed)
            random.seed(options.seed)  # some samples draw their options from it
            drawn = list(
                enumerate(op.sample_inputs("cpu", dtype, requires_grad=True, set_seed=False))
            )
            random.Random(f"{options.seed} {op.full_name} {dtype}").shuffle(drawn)
            for number, sample in drawn[: options.samples]:
                function = as_function(op, sample)
                inputs = (sample.input, sample.args, sample.kwargs)
                if (gradient := gradients(function, inputs)) is not None:
                    yield (
                        f"{op.full_name} {dtype} #{number}",
                        tracked(function, inputs),
                        inputs,
                        gradient,
                    )


def judged(function: Callable[..., Any], inputs: Any) -> Verdict:
    try:
        return check_gradient(function, *inputs, modes=["reverse"])
    except AssertionError as error:
        return error.verdict


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--samples", type=int, default=3, help="for each operation and eltype")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--every", type=int, default=1, help="take every Nth operation")
    parser.add_argument("--op")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    right, wrong, operations, seconds = Counter[str](), Counter[str](), set(), 0.0
    for name, function, inputs, gradient in samples(options):
        start = time.process_time()
        verdict = judged(function, inputs)
        seconds += time.process_time() - start
        right[verdict.status] += 1
        operations.add(name.split()[0])
        if verdict.status != "pass":
            messages = [finding.message for finding in verdict.findings if finding.failing]
            print(f"{verdict.status}: {name}: {verdict.reason or messages}", flush=True)
        if not gradient.nan_to_num(0, 0, 0).any():
            continue  # no factor makes a zero gradient wrong
        factor = 1.1 if "float16" in name else 1.001
        fault = torch.conj_physical if gradient.imag.any() else lambda g, by=factor: g * by
        status = judged(planted(function, fault), inputs).status
        wrong[status] += 1
        if status == "pass":
            print(f"missed: {name}", flush=True)
    print(f"{len(operations)} operations, {1000 * seconds / right.total():.1f} ms of CPU a check")
    for title, counts in (("as they are", right), ("with a planted fault", wrong)):
        shares = (f"{n} {status} ({n / counts.total():.2%})" for status, n in counts.most_common())
        print(f"{counts.total()} {title}: {', '.join(shares)}")


if __name__ == "__main__":
    main()
