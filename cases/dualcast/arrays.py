"""The array namespace to second order, against NumPy. Related functions share a case."""

from functools import partial

import numpy as np

import dualcast as dc
import gradmatrix as gm

REAL = ["float16", "bfloat16", "float32", "float64"]
VECTOR, MATRIX, CUBE = map(gm.array, [3, (2, 3), (2, 1, 3)])
REPEATED = gm.values([2, 0, 2, -1])
WITH_ZEROS = gm.values([[1.5, 0.0, -2.0], [0.0, 3.0, 0.0], [0.5, 2.0, -1.5]])
WITH_TIES = gm.values([[1.0, 3.0, 3.0], [-2.0, 0.5, -2.0]])
TRAPEZOID = "trapezoid" if hasattr(np, "trapezoid") else "trapz"


def case(*inputs, **options):
    """A function of `xp` has NumPy for its reference. The rest are what NumPy 1.23 cannot spell."""

    def register(function):
        settings = {"name": f"arrays_{function.__name__}", "stacks": ["dualcast"], "order": 2}
        if function.__code__.co_varnames[0] == "xp":
            settings["reference"] = partial(function, np)
        gm.case(*inputs, **settings | options)(function)

    return register


def table(title, names, *inputs, **options):
    """One case that applies each of some functions to the same inputs."""

    def each(xp, *arrays):
        return {name: getattr(xp, name)(*arrays) for name in names.split()}

    case(*inputs, name=f"arrays_{title}", **options)(each)


# fmt: off
table("exponentials", "exp exp2 expm1 sinh cosh sin cos", gm.array(2))
table("inverses", "tan tanh arcsin arccos arctan arctanh", gm.array(2, -0.6, 0.6))
table("logarithms", "log log1p log2 log10 sqrt reciprocal arcsinh arccosh", gm.array(2, 1.2, 4))
table("parts", "negative positive square abs conj real imag angle nan_to_num copy", gm.array(2))
table("real_functions", "cbrt deg2rad fabs rad2deg", gm.array(2, 0.5, 4), eltypes=REAL)
table("arithmetic", "add subtract multiply divide power", gm.array((2, 1), 0.5, 2),
      gm.array(2, 0.5, 2, eltype="real"))
table("real_pairs", "maximum minimum arctan2 hypot logaddexp copysign", gm.array(2), gm.array(2),
      eltypes=REAL)
table("remainders", "remainder fmod", gm.values([3.5, -2.25]), gm.values([1.5, 1.0]), eltypes=REAL)
table("totals", "sum mean prod var std cumsum cumprod diff", gm.array((2, 2), 0.5, 2))
table("order", "max min sort median", MATRIX, eltypes=REAL)
table("matrices", "tril triu diag diagonal trace transpose flip ravel atleast_1d", MATRIX)
table("vector_products", "dot vdot inner outer matmul cross", VECTOR, gm.array(3, eltype="real"))
# fmt: on


@case(gm.array(2), gm.array(2, eltype="real"))
def beyond_numpy(z, x):
    return (
        dc.abs2(z),
        dc.sign(z),
        dc.sech(x),
        dc.sigmoid(x),
        dc.erf(x),
        dc.erfc(x),
        dc.complex(z, x),
    )


@case(gm.values([-1.25, 0.375, 4.5]), eltypes=REAL)
def gamma_functions(x):
    return dc.gamma(x), dc.lgamma(x)


@case(gm.array(2), eltypes=["float64"])
def next_number(xp, x):
    return xp.nextafter(x, 9.0)


@case(gm.array(4), gm.array(4, 0.5, 1), eltypes=REAL)
def chosen(xp, x, bound):
    return xp.clip(x, -bound, bound), xp.where(x > 0, x * x, bound)


@case(VECTOR, gm.array((), eltype="real"))
def conversions(x, a):
    nested = dc.asarray([[a, 2 * a], [1.0, a * a]])
    return nested, dc.array(x), dc.astype(x, dc.complex128), dc.to_device(x, x.device)


@case(gm.array(()), gm.array(()), VECTOR)
def creation(a, b, x):
    grid = dc.meshgrid(x, x[:2])
    return dc.full((2,), a), dc.full_like(x, b), dc.linspace(a, b, 4), grid[0] * grid[1]


@case(CUBE)
def views(xp, x):
    turned = xp.swapaxes(xp.moveaxis(x, 0, -1), 0, 1)
    spread = xp.broadcast_to(xp.expand_dims(xp.squeeze(x), 1), (2, 2, 3))
    return xp.reshape(turned, (-1, 2)), spread, *xp.split(xp.atleast_2d(x), [1], 2)


@case(MATRIX, VECTOR)
def standard_views(x, y):
    a, b = dc.broadcast_arrays(x, y)
    return dc.permute_dims(a * b, (1, 0)), dc.matrix_transpose(x), x.H, *dc.unstack(x)


@case(MATRIX, gm.array(3, eltype="real"))
def joins(xp, x, y):
    rows = xp.concatenate([x, y[None]]), xp.stack([y, x[0]], 1), xp.vstack([x, y])
    return rows, xp.hstack([y, x[1]]), xp.column_stack([y, x.T]), xp.append(x, y)


@case(gm.array((2, 2)))
def repetitions(xp, x):
    return xp.roll(x, 1), xp.tile(x, 2), xp.repeat(x, 2), xp.repeat(x, [0, 2], 0), xp.pad(x, (1, 0))


@case(gm.array((2, 3, 2)), REPEATED)
def indexing(xp, x, i):
    picked = x[1, ::-2, None], x[:, i], x[[[0], [1]], :, [1, 0]], x[np.array([False, True]), 1:]
    return picked, xp.take(x, i), xp.take_along_axis(x[0], i[:2, None], 0)


@case(VECTOR, gm.values([True, False, True]))
def masked(xp, x, mask):
    return x[mask] * x[mask]


@case(MATRIX, gm.array(2), gm.values([2, 0]))
def assignment(xp, x, y, i):
    z = x * x
    z[0, :2] = y
    z[1, i] = y * y
    z[z.real > 9] = 1
    z *= x
    return z


def updated_by_numpy(x, y, i):
    added = x.copy()
    np.add.at(added, (0, i), y)
    return added * x


@case(MATRIX, gm.array(4), REPEATED, reference=updated_by_numpy)
def added_at_repeated_indices(x, y, i):
    return x.at[0, i].add(y) * x


@case(VECTOR, gm.array(()), REPEATED)
def set_at_repeated_indices(x, a, i):
    return x.at[i].set(a) * x


@case(gm.array((2, 2, 2), 0.5, 2))
def over_axes(xp, x):
    return xp.sum(x, (0, 2), keepdims=True), xp.prod(x, (0, 2)), xp.var(x, 1, ddof=1)


@case(WITH_ZEROS)
def products_at_zeros(xp, x):
    return xp.prod(x, 1), xp.cumprod(x, 1)


@case(WITH_TIES, eltypes=REAL, order=1, gradient=[[[2, 1, 1], [1, 0, 1]]])
def ties_share_equally(xp, x):
    return xp.max(x[0]), xp.min(x[1]), xp.sort(x)[:, :1], x[0, :1], xp.sort(x[0])[2:]


@case(VECTOR)
def standard_scans(x):
    return dc.cumulative_sum(x, include_initial=True), dc.cumulative_prod(x, include_initial=True)


@case(VECTOR, eltypes=REAL)
def standard_sets(x):
    found = dc.unique_all(x), dc.unique_counts(x), dc.unique_inverse(x)
    return dc.unique(x), dc.unique_values(x), [one.values for one in found]


@case(CUBE, gm.array((3, 2)), VECTOR)
def matrix_products(xp, a, b, v):
    return a @ b, b.T @ xp.swapaxes(a, 1, 2), v @ b, a @ v, xp.tensordot(a, b, ([0, 2], [1, 0]))


@case(gm.array((2, 2)), gm.array((2, 2), eltype="other"), order=1)
def mixed_products(xp, a, b):
    return a @ b, a @ b[0]


@case(MATRIX, VECTOR)
def standard_products(a, v):
    wrapped = a @ dc.Diagonal(v), dc.Diagonal(v).to_dense()
    return dc.vecdot(a, v), dc.linalg.trace(a), dc.linalg.diagonal(a, offset=1), wrapped


@case(MATRIX)
def standard_norms(a):
    return dc.linalg.vector_norm(a, axis=0), dc.linalg.matrix_norm(a), dc.linalg.svdvals(a)


@case(gm.array(3, 0.5, 1.5))
def mapreduce(x):
    return dc.mapreduce(np.square, np.add, x), dc.mapreduce(np.sin, lambda a, b: a + b + a * b, x)


@case(gm.array(2), gm.array(2, 3, 4), eltypes=REAL)
def random_draws(a, b):
    rng = dc.random.default_rng(0)
    drawn = rng.normal(a, b, dtype=dc.float64), rng.uniform(a, b, dtype=dc.float64)
    return drawn, rng.permutation(a)


@case(MATRIX)
def fourier(xp, z):
    f = xp.fft
    lines = f.fft(z, 4), f.ifft(z, 2, norm="ortho"), f.fftshift(z), f.ifftshift(z)
    return lines, f.fft2(z), f.ifft2(z), f.fftn(z, (3,), (0,), "forward"), f.ifftn(z)


@case(MATRIX, eltypes=REAL)
def real_fourier(xp, x):
    f = xp.fft
    return f.rfft(x), f.rfft(x, 4, norm="forward"), f.rfft2(x), f.rfftn(x, axes=(1, 0)), f.ihfft(x)


@case(MATRIX)
def inverse_real_fourier(xp, z):
    f = xp.fft
    return f.irfft(z), f.irfft(z, 5, norm="ortho"), f.irfft2(z), f.irfftn(z), f.hfft(z, 3)


@case(MATRIX, gm.array(3, 0.5, 2, eltype="real"))
def numpy_formulas(xp, x, w):
    """These are reached only through NumPy's own names."""
    slid = np.convolve(x[0], w[:2], "same"), np.correlate(w, x[1], "full"), np.polyval(w, x)
    means = np.average(x, 1, w), np.nanmean(x, 0), np.nansum(x), np.cov(x)
    return slid, means, np.linalg.multi_dot([w, x.T, x]), getattr(np, TRAPEZOID)(x, w)


@case(gm.array((2, 2)), eltypes=REAL)
def numpy_choices(xp, x):
    return np.fmax(x, x.T * 2), np.fmin(x, 0), np.ptp(x, 1), np.select([x > 1, x < 0], [x, x * x])


@case(MATRIX, order=1)
def numpy_rearrangements(xp, x):
    parts = np.array_split(x, 2, 1), np.hsplit(x, [1]), np.vsplit(x, 2), np.delete(x, 1, 1)
    return parts, np.dstack([np.fliplr(x), np.flipud(x)]), np.atleast_3d(x)
