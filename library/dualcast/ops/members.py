"""Array's methods and in-place operators."""

from __future__ import annotations

from dualcast.core.methods import register
from dualcast.ops import indexing as indexing
from dualcast.ops import products, reductions, views
from dualcast.ops.eltypes import astype

register("__matmul__")(lambda a, b: products.matmul(a, b))
register("__rmatmul__")(lambda a, b: products.matmul(b, a))
register("T")(property(views.transpose))
register("astype")(astype)
register("sum")(reductions.sum)
register("reshape")(lambda x, *shape: views.reshape(x, shape[0] if len(shape) == 1 else shape))
