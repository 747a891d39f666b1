"""Integer outputs, which have no rounding of their own and may have more bits than a double."""

from __future__ import annotations

import zlib

import numpy as np

from gradmatrix.worker.oracle import explain
from gradmatrix.worker.oracle.layout import Slot
from gradmatrix.worker.oracle.trial import Failed


def check_equal(
    slot: Slot, got: np.ndarray, want: np.ndarray, source: str, may_round: bool = False
) -> None:
    """With `may_round`, what differs as doubles too is left to the test for rounding."""
    if got.dtype.kind not in "biu" or want.dtype.kind not in "biu":
        return
    # NumPy 1 would compare int64 with uint64 as doubles.
    wrong = (_bits(got) != _bits(want)) | ((got < 0) != (want < 0))
    if may_round:
        wrong &= got.astype(float) == want.astype(float)
    if wrong.any():
        raise Failed(explain.wrong_integer(slot, int(wrong.argmax()), want, got, source))


def digest(array: np.ndarray) -> tuple[str, ...]:
    """The ends, and a checksum of every bit."""
    ends = (*array.flat[:1], *array.flat[1:][-1:])
    return (*(str(int(end)) for end in ends), str(zlib.crc32(_bits(array).tobytes())))


def _bits(array: np.ndarray) -> np.ndarray:
    return array.astype("<u8")
