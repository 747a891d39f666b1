"""Taking arrays apart, rearranging them and joining them."""

import gradmatrix as gm


@gm.case(gm.array((3, 4)))
def strided_slices(xp, x):
    return x[1:, ::2], x[:, None, -1]


@gm.case(gm.array(5), gm.values([4, 0, 4, 2, -1]))
def repeated_indices(xp, x, indices):
    return x[indices]


@gm.case(gm.array((2, 3)), gm.values([0, 1, 1]), gm.values([2, 0, 0]))
def pairs_of_indices(xp, x, rows, columns):
    return x[rows, columns]


@gm.case(gm.array((2, 3)))
def reshaped_transpose(xp, x):
    return xp.reshape(x.T, (2, 3))


@gm.case(gm.array((2, 2)), gm.array((2, 1)))
def concatenated(xp, x, y):
    return xp.concatenate([x, y, x], axis=1)


@gm.case(gm.array(3), gm.array(3))
def stacked(xp, x, y):
    return xp.stack([x, y], axis=-1)


@gm.case(gm.array((2, 3)))
def rolled(xp, x):
    return xp.roll(x, 1, axis=1)


@gm.case(gm.array(3))
def tiled(xp, x):
    return xp.tile(x, (2, 2))


@gm.case(gm.array((3, 3)))
def lower_triangle(xp, x):
    return xp.tril(x)


@gm.case(gm.array(6), eltypes=["float16", "bfloat16", "float32", "float64"])
def sorted_values(xp, x):
    return xp.sort(x)
