"""Findings: where a mismatch lies, and what its pattern suggests."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gradmatrix.results import Finding, Kind
from gradmatrix.worker.oracle.claims import Claims, Reverse
from gradmatrix.worker.oracle.derivatives import Wrong
from gradmatrix.worker.oracle.differences import STEP
from gradmatrix.worker.oracle.layout import LARGE, Layout, Slot
from gradmatrix.worker.oracle.precision import SINGLE, Precision, typical
from gradmatrix.worker.oracle.rounding import Differs

_NOUNS = {
    "value": "the value of",
    "reverse": "the gradient for",
    "forward": "the forward-mode derivative of",
    "second-order": "the second derivative for",
}
_MOST_POINTS = 8


def differs(
    check: str, found: Differs, slots: Sequence[Slot], source: str, precision: Precision
) -> Finding:
    """The cell's result is not that of `source`."""
    start = 0
    for slot in slots:
        end = start + math.prod(slot.shape)
        if found.entry < end:
            break
        start = end
    expected, actual = found.expected[start:end], found.actual[start:end]
    element = found.entry - start
    chosen = _chosen(np.maximum(np.abs(expected), np.abs(actual)), element, _MOST_POINTS)
    expected, actual = expected[chosen], actual[chosen]
    cause, advice = _cause(expected, actual), ""
    miss, size = np.abs(found.actual - found.expected), typical(found.expected)
    is_small = 2.0**-16 * size < np.median(miss) and miss.max() < 2.0**-7 * size
    if found.arithmetic:
        cause = f"{found.arithmetic} arithmetic".replace("tf32", "TF32")
        advice = f'. If that is intended, give the case precision="{found.arithmetic}"'
    elif cause is None and is_small and precision.eps == SINGLE.eps:
        advice = '. TF32 would explain an error of this size; if so, say precision="tf32"'
    return _mismatch(check, slot, element, expected, actual, f"from {source}", cause, advice)


def wrong(check: str, found: Wrong, layout: Layout, ones: np.ndarray, is_near: bool) -> Finding:
    """A derivative is not what differences give."""
    claims, place = found.claims, int(found.entries[0])
    slot, span, element = layout.locate(place)
    source = "from differences" + ", close to the given inputs" * is_near
    if found.low != found.high or len(found.entries) > 1:
        return _at_kink(check, found, slot, element, source)

    def pairs(claims: Claims, culprit: float) -> tuple[np.ndarray, np.ndarray]:
        sizes = np.abs(claims.values[span]).reshape(-1, slot.parts).max(axis=1)
        chosen = _chosen(sizes, element, 2 if len(sizes) > LARGE else _MOST_POINTS)
        places = (span.start + chosen[:, None] * slot.parts + np.arange(slot.parts)).ravel()
        slopes = np.array([culprit if one == place else _slope(claims, one) for one in places])
        slopes[: slot.parts] = np.nan_to_num(slopes[: slot.parts])
        kind = np.complex128 if slot.parts == 2 else np.float64
        known = np.isfinite(slopes.view(kind))
        return slopes.view(kind)[known], claims.values[places].view(kind)[known]

    # With weights of one, a reader can check the numbers by hand.
    plain = claims.reweighted(ones)
    slope = _slope(plain, place)
    if np.isfinite(slope) and not _close(np.array(slope), plain.values[place], 1e-4):
        expected, actual = pairs(plain, slope)
    else:
        expected, actual = pairs(claims, found.low)
        source += f", for a random {'cotangent' if isinstance(claims, Reverse) else 'tangent'}"
    finding = _mismatch(check, slot, element, expected, actual, source, _cause(expected, actual))
    if finding.cause is None and np.abs(actual - expected).max() < 2e-4 * np.abs(expected).max():
        advice = "If the function iterates to a tolerance, give that as `precision`"
        return replace(finding, message=f"{finding.message}. {advice}")
    if isinstance(claims, Reverse) and _is_hermitian(slot, span, claims.surface.x, claims.values):
        advice = (
            "If the function takes the matrix to be symmetric, and spreads its gradient over both "
            "triangles on purpose, pass it (a + a.mT.conj()) / 2"
        )
        return replace(finding, message=f"{finding.message}. {advice}")
    return finding


def _is_hermitian(slot: Slot, span: slice, *vectors: np.ndarray) -> bool:
    if len(slot.shape) < 2 or not slot.shape[-1] == slot.shape[-2] > 1:
        return False
    matrices = [Layout([slot]).unpack(vector[span])[0] for vector in vectors]
    return all(one.any() and _close(one, one.swapaxes(-1, -2).conj(), 1e-3) for one in matrices)


def kink(check: str, layout: Layout, place: int) -> Finding:
    slot, _, element = layout.locate(place)
    index = _index(slot, element)
    message = f"{_label(slot, index)} is at a kink, a tie or an edge, where no one slope is right"
    return Finding("kink", message, check=check, input=slot.name, index=index)


def wrong_integer(
    slot: Slot, element: int, expected: np.ndarray, actual: np.ndarray, source: str
) -> Finding:
    index = _index(slot, element)
    want, got = str(expected.flat[element]), str(actual.flat[element])
    message = f"the value of {_label(slot, index)} is {got}, expected {want} (from {source})"
    return Finding(
        "value-mismatch", message, check="value", input=slot.name, index=index,
        expected=want, actual=got,
    )  # fmt: skip


def wrong_shape(check: str, slot: Slot, expected: object, actual: object) -> Finding:
    return _unlike(_kind(check), check, slot, "shape", str(expected), str(actual))


def wrong_dtype(check: str, slot: Slot, expected: str, actual: str) -> Finding:
    return _unlike("dtype-mismatch", check, slot, "dtype", expected, actual)


def _unlike(kind: Kind, check: str, slot: Slot, what: str, expected: str, actual: str) -> Finding:
    return Finding(
        kind,
        f"{_NOUNS[check]} {slot.name} has {what} {actual}, expected {expected}",
        check=check,
        input=slot.name,
        position=slot.position,
        expected=expected,
        actual=actual,
        cause=f"wrong {what}",
    )


def _kind(check: str) -> Kind:
    return "value-mismatch" if check == "value" else "gradient-mismatch"


def _at_kink(check: str, found: Wrong, slot: Slot, element: int, source: str) -> Finding:
    index, actual = _index(slot, element), _text(found.claims.values[found.entries].sum())
    expected = _text(found.low)
    if _text(found.high) != expected:
        expected = f"between {expected} and {_text(found.high)}"
    subject, cause = _label(slot, index), "outside the one-sided slopes"
    if len(found.entries) > 1:
        subject, cause = f"{subject}, summed with its ties,", "ties do not share"
    message = (
        f"{_NOUNS[check]} {subject} is {actual}, expected {expected} "
        f"({source}, for random weights): {cause}"
    )
    return Finding(
        "gradient-mismatch", message, check=check, input=slot.name, position=slot.position,
        index=index, expected=expected, actual=actual, cause=cause,
    )  # fmt: skip


def _mismatch(
    check: str,
    slot: Slot,
    element: int,
    expected: np.ndarray,
    actual: np.ndarray,
    source: str,
    cause: str | None,
    advice: str = "",
) -> Finding:
    """The first of the pairs is the element that failed."""
    index = _index(slot, element)
    digits = next((n for n in (7, 11) if _text(expected[0], n) != _text(actual[0], n)), 17)
    want, got = _text(expected[0], digits), _text(actual[0], digits)
    message = f"{_NOUNS[check]} {_label(slot, index)} is {got}, expected {want} ({source})"
    pairs = np.stack([expected, actual], axis=1)
    parts = np.concatenate([pairs.real, pairs.imag]) if slot.parts == 2 else pairs.real
    return Finding(
        _kind(check),
        message + (f": {cause}" if cause else "") + advice,
        check=check,
        input=slot.name,
        position=slot.position,
        index=index,
        expected=want,
        actual=got,
        cause=cause,
        points=tuple((float(a), float(b)) for a, b in parts[np.isfinite(parts).all(axis=1)]),
    )


def _cause(expected: np.ndarray, actual: np.ndarray) -> str | None:
    if not np.isfinite(actual[0]):
        return "NaN" if np.isnan(actual[0]) else "infinite"
    finite = np.isfinite(expected) & np.isfinite(actual)
    if not finite[0]:
        return None
    expected, actual = expected[finite], actual[finite]
    if actual[0] == 0:
        return "dropped"
    if _close(-expected, actual):
        return "sign"
    if np.abs(expected.imag).max() > 0.05 * np.abs(expected).max():
        if _close(expected.real, actual):
            return "lost imaginary part"
        turned = not _close(expected, actual) and _close(np.abs(expected), np.abs(actual))
        if _close(expected.conj(), actual) or turned:
            return "conjugate"
    factor = float(np.median((actual / expected).real[expected != 0])) if expected[0] else 1.0
    if factor not in (0, 1) and _close(
        factor * expected, actual, min(0.05, abs(1 - 1 / factor) / 4)
    ):
        digits = max(4, 2 - int(np.log10(abs(factor - 1))))
        return f"constant factor {factor:.{digits}g}"
    return None


def _close(one: np.ndarray, other: np.ndarray, tolerance: float = 0.02) -> bool:
    return bool((np.abs(one - other) <= tolerance * (np.abs(one) + np.abs(one).mean()) / 2).all())


def _slope(claims: Claims, place: int) -> float:
    """A quick slope, or NaN where it would not be a precise one."""
    direction, weights = claims.line(np.array([place]))
    probe, used = claims.surface.probe(direction, STEP), weights != 0
    slope, error, gap = (
        weights[used] @ part[used] for part in (probe.slope, probe.error, probe.gap)
    )
    return float(slope) if abs(error) + abs(gap) <= 1e-5 * abs(slope) else np.nan


def _chosen(sizes: np.ndarray, element: int, count: int) -> np.ndarray:
    """The element that failed, then the largest others."""
    top = np.argpartition(-np.nan_to_num(sizes), min(count, len(sizes)) - 1)[:count]
    return np.array([element, *top[top != element]][:count])


def _index(slot: Slot, element: int) -> tuple[int, ...]:
    return tuple(int(part) for part in np.unravel_index(element, slot.shape))


def _label(slot: Slot, index: tuple[int, ...]) -> str:
    return f"{slot.name}[{', '.join(map(str, index))}]" if index else slot.name


def _text(number: complex, digits: int = 7) -> str:
    return f"{(number if number.imag else number.real) + 0:.{digits}g}"
