"""Random programs in plain NumPy: each way to a derivative agrees with differences of NumPy."""

import numpy as np
import pytest

import dualcast as dc
from support.arrays import assert_close, differences

TIE_BREAK = np.arange(9).reshape(3, 3) * 0.37


def assigned(a, b):
    y = a + 0j
    y[1:, ::2] = b[:2, :2]
    y *= y
    return y


STEPS = [
    lambda a, b: a * b[0],
    lambda a, b: a / (3 + np.abs(b[:, 1:2])),
    lambda a, b: np.tanh(a.real) - np.exp(1j * b.imag),
    lambda a, b: np.where(a.real > 0.1, np.conj(a), b * b),
    lambda a, b: np.sum(a) + np.mean(b, axis=0),
    lambda a, b: np.max(a.real + TIE_BREAK, axis=1, keepdims=True),
    lambda a, b: np.sort(a.real + TIE_BREAK, axis=1),
    lambda a, b: a.T[::-1][[0, 2, 2]],
    lambda a, b: a @ b / 3 + np.vdot(a, b) / 9,
    lambda a, b: np.cumsum(a, axis=1) * np.prod(b, axis=0),
    lambda a, b: np.cumprod(a, axis=0),
    lambda a, b: np.fft.fft(a) / 3 + np.fft.irfft(b, n=3),
    lambda a, b: np.linalg.norm(a + 0.5, axis=-1) + np.var(b, axis=1),
    lambda a, b: np.linalg.solve(a / 9 + 3 * np.eye(3), b) * np.linalg.det(b),
    lambda a, b: np.concatenate([a[:1], np.roll(b, 1)[1:]]),
    lambda a, b: np.einsum("ij,kj->ik", a, b) / 3 + np.reshape(a.T, (9,))[2:5],
    assigned,
]


@pytest.mark.parametrize("seed", range(20))
def test_first_and_second_derivatives(seed):
    rng = np.random.default_rng(seed)
    program = rng.integers(0, [len(STEPS), 3, 30], (4, 3)).tolist()
    weights = rng.normal(size=(3, 3)) + 1j * rng.normal(size=(3, 3))
    point, direction = rng.uniform(-1, 1, (2, 16))

    def f(p):
        values = [np.reshape(p[:9], (3, 3)), p[9:12] + 1j * p[12:15], p[15, ...]]
        for step, first, second in program:
            operands = values[-1 - first], values[second % len(values)]
            values.append(STEPS[step](*(np.broadcast_to(x, (3, 3)) for x in operands)))
        return np.real(np.sum(values[-1] * weights) + np.sum(values[-2]))

    def slope(p):
        return dc.jvp(dc.checkpoint(f), (p,), (direction,))[1]

    gradient, expected = dc.grad(f), differences(f, point)
    close = {"rtol": 1e-6, "atol": 1e-6 * (1 + np.abs(expected).max())}
    assert_close(gradient(point), expected, **close)
    assert_close(dc.jit(gradient)(point), expected, **close)
    assert_close(slope(point), expected @ direction, **close)
    bend = (gradient(point + 1e-6 * direction) - gradient(point - 1e-6 * direction)) / 2e-6
    assert_close(dc.jvp(gradient, (point,), (direction,))[1], bend, **close)
    assert_close(dc.jit(dc.grad(lambda p: gradient(p) @ direction))(point), bend, **close)
    assert_close(dc.grad(slope)(point), bend, **close)
