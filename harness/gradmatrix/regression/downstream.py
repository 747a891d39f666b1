"""Other projects' suites, each as one more runtime with our project laid over its pins."""

from __future__ import annotations

from collections.abc import Collection

from gradmatrix.config import Matrix


def with_downstream(matrix: Matrix, wanted: Collection[str] = ()) -> Matrix:
    return matrix
