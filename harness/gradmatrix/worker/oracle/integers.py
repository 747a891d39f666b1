"""Integer outputs, which have no rounding of their own and may have more bits than a double."""

from __future__ import annotations

import zlib
from collections.abc import Sequence

import numpy as np

from gradmatrix.worker.oracle import explain
from gradmatrix.worker.oracle.layout import Slot, joined
from gradmatrix.worker.oracle.trial import Failed


def among(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """Which elements of the joined arrays are integers."""
    return joined([np.full(array.shape, _is_integer(array)) for array in arrays]) != 0


def check_equal(
    slot: Slot, got: np.ndarray, want: np.ndarray, source: str, may_round: bool
) -> None:
    """With `may_round`, what differs as doubles too is left to the test for rounding."""
    if not (_is_integer(got) and _is_integer(want)):
        return
    # NumPy 1 would compare int64 with uint64 as doubles.
    wrong = (_bits(got) != _bits(want)) | ((got < 0) != (want < 0))
    if may_round:
        wrong &= got.astype(float) == want.astype(float)
    if wrong.any():
        raise Failed(explain.wrong_integer(slot, int(wrong.argmax()), want, got, source))


def digest(array: np.ndarray) -> tuple[str, ...]:
    """The ends, and a checksum of every bit."""
    flat = array.ravel()
    ends = (*flat[:1], *flat[1:][-1:])
    return (*(str(int(end)) for end in ends), str(zlib.crc32(_bits(array).tobytes())))


def _is_integer(array: np.ndarray) -> bool:
    return array.dtype.kind in "biu"


def _bits(array: np.ndarray) -> np.ndarray:
    return array.astype("<u8")
