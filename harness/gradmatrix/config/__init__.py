"""What the user writes: the matrix file, checked and frozen."""

from gradmatrix.config.loading import load_matrix
from gradmatrix.config.models import Allow, CellPattern, Downstream, Known, Matrix, RuntimeSpec
from gradmatrix.config.values import DEVICES, STACKS, UsageError, unknown

__all__ = [
    "DEVICES",
    "STACKS",
    "Allow",
    "CellPattern",
    "Downstream",
    "Known",
    "Matrix",
    "RuntimeSpec",
    "UsageError",
    "load_matrix",
    "unknown",
]
