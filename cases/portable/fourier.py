"""Fourier transforms. Real ones treat odd and even lengths differently, so both are here."""

import pytest

import gradmatrix as gm

REAL = ["float32", "float64"]
COMPLEX = ["complex64", "complex128"]


@pytest.mark.parametrize("function", ["fft", "ifft", "fftn"])
@gm.case(gm.array((2, 3)), eltypes=REAL + COMPLEX)
def transform(xp, x, function):
    return getattr(xp.fft, function)(x)


@gm.case(gm.array(4), eltypes=REAL + COMPLEX)
def padded_transform(xp, x):
    return xp.fft.fft(x, n=6)


@gm.case(gm.array(4), eltypes=REAL + COMPLEX)
def unitary_transform(xp, x):
    return xp.fft.fft(x, norm="ortho")


@pytest.mark.parametrize("length", [5, 6])
@gm.case(gm.array(6), eltypes=REAL)
def real_transform(xp, x, length):
    return xp.fft.rfft(x[:length])


@gm.case(gm.array(4), eltypes=COMPLEX)
def inverse_real_transform(xp, z):
    return xp.fft.irfft(z)
