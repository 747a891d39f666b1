"""A softmax along rows, whose backward kernel can be told to sum too few columns."""

import torch
import triton
import triton.language as tl


@triton.jit
def _forward(logits, out, width, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    at, inside = tl.program_id(0) * width + columns, columns < width
    row = tl.load(logits + at, inside, float("-inf")).to(tl.float32)
    weights = tl.exp(row - tl.max(row, 0))
    tl.store(out + at, weights / tl.sum(weights, 0), inside)


@triton.jit
def _backward(shares, cotangent, out, width, summed, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    at, inside = tl.program_id(0) * width + columns, columns < width
    share = tl.load(shares + at, inside, 0.0).to(tl.float32)
    pull = tl.load(cotangent + at, inside, 0.0).to(tl.float32)
    mean = tl.sum(tl.where(columns < summed, share * pull, 0.0), 0)
    tl.store(out + at, share * (pull - mean), inside)


class Softmax(torch.autograd.Function):
    @staticmethod
    def forward(context, logits, summed):
        logits = logits.contiguous()
        (rows, width), shares = logits.shape, torch.empty_like(logits)
        _forward[(rows,)](logits, shares, width, triton.next_power_of_2(width))
        context.save_for_backward(shares)
        context.summed = summed
        return shares

    @staticmethod
    def backward(context, cotangent):
        (shares,) = context.saved_tensors
        (rows, width), out = shares.shape, torch.empty_like(shares)
        block = triton.next_power_of_2(width)
        _backward[(rows,)](shares, cotangent.contiguous(), out, width, context.summed, block)
        return out, None
