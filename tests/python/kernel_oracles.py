"""What kernel_matmul may return. As in `oracle`, nothing here imports lanefold."""

import numpy as np
import oracle
from oracle import WIDE, Expected

KERNELS = ["gaussian", "exponential", "matern32", "matern52"]


def entries(kernel, square, xp=np):
    """A kernel of r^2, and the magnitude of its exponent."""
    if kernel == "gaussian":
        return xp.exp(-square / 2), square / 2
    a = xp.sqrt(square * {"exponential": 1, "matern32": 3, "matern52": 5}[kernel])
    factor = {"exponential": 1, "matern32": 1 + a, "matern52": 1 + a + a * a / 3}[kernel]
    return factor * xp.exp(-a), a


def expected_kernel_matmul(x1, x2, values, kernel="gaussian", lengthscale=1.0, exclude_self=False):
    differences = x1.astype(WIDE)[..., None, :] - x2.astype(WIDE)[..., None, :, :]
    matrix, exponents = entries(
        kernel, ((differences / np.asarray(lengthscale, WIDE)) ** 2).sum(-1)
    )
    if exclude_self:
        matrix = matrix * ~np.eye(matrix.shape[-1], dtype=bool)
    # An entry below the normal range counts as 0.
    flushed = 1e4 * WIDE(np.finfo(oracle.compute_type(x1.dtype)).smallest_normal)
    errors = oracle.base_bound(x1.dtype) * matrix * (1 + exponents) + flushed
    wide = values.astype(WIDE)
    return Expected(x1.dtype, matrix @ wide, errors @ np.abs(wide))
