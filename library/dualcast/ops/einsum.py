"""Einstein summation and the Kronecker product, as views, sums and matrix products."""

from __future__ import annotations

import math
import re
from collections import Counter
from typing import Any, NamedTuple

from dualcast.core.array import Array
from dualcast.core.rebinding import Mirror
from dualcast.ops import reductions
from dualcast.ops.copies import in_place_of_a_view
from dualcast.ops.creation import positions
from dualcast.ops.eltypes import converted, placed, result_type
from dualcast.ops.functions import multiply
from dualcast.ops.products import matmul
from dualcast.ops.views import broadcast_to, moveaxis, permute_dims, reshape, standalone
from dualcast.scalar import dtypes

__all__ = ["einsum", "kron"]

Label = str | int  # a letter, or the position from the end of an axis that `...` stands for
_TERM = re.compile(r"([A-Za-z]*)(\.\.\.)?([A-Za-z]*)")


class _Term(NamedTuple):
    array: Array
    labels: list[Label]

    def grouped(self, *groups: list[Label]) -> Array:
        """The array with one axis for each group of labels."""
        sizes = dict(zip(self.labels, self.array.shape, strict=True))
        order = [self.labels.index(label) for group in groups for label in group]
        shape = [math.prod(sizes[label] for label in group) for group in groups]
        return reshape(permute_dims(self.array, order), shape)


def einsum(subscripts: str, /, *arrays: Any, optimize: Any = True) -> Array:
    """Sums products over labelled axes, as in "ij,jk->ik". The smallest products are made first."""
    if not isinstance(subscripts, str):
        raise TypeError("einsum takes its subscripts first, as text such as 'ij,jk->ik'")
    given = placed(*arrays)
    dtype = result_type(*given)
    labels, output = _parse(subscripts.replace(" ", ""), given)
    sizes = _sizes(labels, given)
    if len(given) == 1 and {*labels[0]} == {*output}:
        return _rearranged(given[0], labels[0], output)
    terms = [
        _distinct(
            broadcast_to(converted(x, dtypes.widened(dtype)), [sizes[one] for one in own]), own
        )
        for x, own in zip(given, labels, strict=True)
    ]
    while len(terms) > 1:
        pairs = [(i, j) for j in range(len(terms)) for i in range(j)]
        plans = [(_kept(terms, pair, output), pair) for pair in pairs]
        kept, (i, j) = min(plans, key=lambda plan: math.prod(sizes[label] for label in plan[0]))
        second, first = terms.pop(j), terms.pop(i)
        terms.append(_contract(first, second, kept, sizes))
    result = converted(_summed(terms[0], output).grouped(*([label] for label in output)), dtype)
    return standalone(result)


def _rearranged(x: Array, labels: list[Label], output: list[Label]) -> Array:
    """A view, as in NumPy, but for a diagonal."""

    def read(x: Array) -> Array:
        array, own = _distinct(x, labels)
        return permute_dims(array, [own.index(label) for label in output])

    if len(labels) == len(output):
        return read(x)
    return in_place_of_a_view(Mirror(lambda x: standalone(read(x)))(x))


def _parse(subscripts: str, arrays: list[Array]) -> tuple[list[list[Label]], list[Label]]:
    inputs, arrow, result = subscripts.partition("->")
    texts = inputs.split(",")
    if len(texts) != len(arrays):
        raise ValueError(f"einsum: {subscripts!r} has {len(texts)} terms for {len(arrays)} arrays")
    labels = [_labels(text, x.ndim) for text, x in zip(texts, arrays, strict=True)]
    counts = Counter(label for own in labels for label in own)
    dots: list[Label] = [*sorted(label for label in counts if isinstance(label, int))]
    if not arrow:
        once = [label for label, count in counts.items() if count == 1 and isinstance(label, str)]
        return labels, [*dots, *sorted(once)]
    output = _labels(result, len(result.replace("...", "")) + len(dots) * ("..." in result))
    if len(set(output)) != len(output) or not set(dots) <= set(output) <= set(counts):
        raise ValueError(f"einsum: the result of {subscripts!r} repeats, invents or drops an axis")
    return labels, output


def _labels(text: str, ndim: int) -> list[Label]:
    match = _TERM.fullmatch(text)
    spare = ndim - len(text.replace("...", ""))
    if not match or spare < 0 or (spare and not match[2]):
        raise ValueError(f"einsum: {text!r} does not label an array of {ndim} axes")
    return [*match[1], *range(-spare, 0), *match[3]]


def _sizes(labels: list[list[Label]], arrays: list[Array]) -> dict[Label, int]:
    sizes: dict[Label, int] = {}
    for own, x in zip(labels, arrays, strict=True):
        for label, size in zip(own, x.shape, strict=True):
            known = sizes.get(label, 1)
            if size not in (1, known) and known != 1:
                name = label if isinstance(label, str) else "..."
                raise ValueError(f"einsum: axis {name!r} has the sizes {known} and {size}")
            sizes[label] = known if size == 1 else size
    return sizes


def _distinct(x: Array, labels: list[Label]) -> _Term:
    """Takes the diagonal along each label that is repeated."""
    for label, count in Counter(labels).items():
        if count > 1:
            x = moveaxis(x, [i for i, one in enumerate(labels) if one == label], range(count))
            x = x[(positions(x.shape[0], x._place),) * count]
            labels = [label, *(one for one in labels if one != label)]
    return _Term(x, labels)


def _kept(terms: list[_Term], pair: tuple[int, int], output: list[Label]) -> list[Label]:
    """The labels of a pair's product that the other terms or the result still need."""
    later = {label for i, term in enumerate(terms) if i not in pair for label in term.labels}
    own = dict.fromkeys(label for i in pair for label in terms[i].labels)
    return [label for label in own if label in later or label in output]


def _summed(term: _Term, kept: list[Label]) -> _Term:
    axes = [axis for axis, label in enumerate(term.labels) if label not in kept]
    x = reductions.sum(term.array, axes, term.array.dtype) if axes else term.array
    return _Term(x, [label for label in term.labels if label in kept])


def _contract(first: _Term, second: _Term, kept: list[Label], sizes: dict[Label, int]) -> _Term:
    first, second = _summed(first, kept + second.labels), _summed(second, kept + first.labels)
    batch = [label for label in first.labels if label in second.labels and label in kept]
    inner = [label for label in first.labels if label not in kept]
    left = [label for label in first.labels if label not in second.labels]
    right = [label for label in second.labels if label not in first.labels]
    a, b = first.grouped(batch, left, inner), second.grouped(batch, inner, right)
    labels = batch + left + right
    product = matmul(a, b) if inner else multiply(a, b)
    return _Term(reshape(product, [sizes[label] for label in labels]), labels)


def kron(a: Any, b: Any, /) -> Array:
    """The block array that holds each element of `a` times all of `b`."""
    a, b = placed(a, b)
    ndim = max(a.ndim, b.ndim)
    outer, inner = ((1,) * (ndim - x.ndim) + x.shape for x in (a, b))
    spread = reshape(a, [n for size in outer for n in (size, 1)])
    product = multiply(spread, reshape(b, [n for size in inner for n in (1, size)]))
    return standalone(reshape(product, [m * n for m, n in zip(outer, inner, strict=True)]))
