"""Linear algebra on stacks of matrices. Half precision is computed in float32."""

from dualcast.ops.linalg.determinants import det, slogdet
from dualcast.ops.linalg.eigen import eig, eigh, eigvals, eigvalsh
from dualcast.ops.linalg.factors import cholesky, qr
from dualcast.ops.linalg.fitting import lstsq
from dualcast.ops.linalg.orders import matrix_norm, norm, vector_norm
from dualcast.ops.linalg.singular import matrix_rank, pinv, svd, svdvals
from dualcast.ops.linalg.solving import inv, matrix_power, solve
from dualcast.ops.matrices import cross
from dualcast.ops.matrices import last_diagonal as diagonal
from dualcast.ops.matrices import last_trace as trace
from dualcast.ops.products import matmul, outer, tensordot, vecdot
from dualcast.ops.views import matrix_transpose

# fmt: off
__all__ = [
    "cholesky", "cross", "det", "diagonal", "eig", "eigh", "eigvals", "eigvalsh", "inv", "lstsq",
    "matmul", "matrix_norm", "matrix_power", "matrix_rank", "matrix_transpose", "norm", "outer",
    "pinv", "qr", "slogdet", "solve", "svd", "svdvals", "tensordot", "trace", "vecdot",
    "vector_norm",
]
# fmt: on
