"""Algebra on matrices so small that a call to BLAS would cost more than the work."""

import numpy as np

from simplerobust.core.kernels.jit import kernel
from simplerobust.core.types import Array


@kernel
def gram(rows: Array, out: Array) -> None:
    """All inner products of float32 `(count, length)` rows."""
    last = len(rows) - 1
    for i in range(len(rows)):
        for j in range(0, i + 1, 4):
            j1, j2, j3 = min(j + 1, last), min(j + 2, last), min(j + 3, last)
            a = b = c = d = np.float32(0)
            for s in range(rows.shape[1]):
                value = rows[i, s]
                a += value * rows[j, s]
                b += value * rows[j1, s]
                c += value * rows[j2, s]
                d += value * rows[j3, s]
            out[i, j] = out[j, i] = a
            out[i, j1] = out[j1, i] = b
            out[i, j2] = out[j2, i] = c
            out[i, j3] = out[j3, i] = d


@kernel
def invert(matrix: Array) -> float:
    """Invert a positive definite matrix in place, and return the determinant that it had."""
    determinant = 1.0
    for p in range(len(matrix)):
        determinant *= matrix[p, p]
        pivot = 1 / matrix[p, p]
        matrix[p, p] = 1
        for column in range(len(matrix)):
            matrix[p, column] *= pivot
        for row in range(len(matrix)):
            if row != p:
                factor = matrix[row, p]
                matrix[row, p] = 0
                for column in range(len(matrix)):
                    matrix[row, column] -= factor * matrix[p, column]
    return determinant
