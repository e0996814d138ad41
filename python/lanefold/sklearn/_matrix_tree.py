"""What `spanning_tree` gives, for distances that the user has computed."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import minimum_spanning_tree


def _of_dense(matrix: Any, min_samples: int) -> tuple[Any, Any]:
    """Prim's algorithm, which reads each row once and copies none."""
    if not all(
        np.allclose(row, column, 1e-7, 1e-9) for row, column in zip(matrix, matrix.T, strict=True)
    ):
        raise ValueError("The precomputed distance matrix must be symmetric, and hold no NaN")
    cores = np.array([np.partition(row, min_samples - 1)[min_samples - 1] for row in matrix])
    count, latest = len(matrix), 0
    left = np.arange(1, count)
    lightest, sources = np.full(count - 1, np.inf), np.zeros(count - 1, np.int64)
    weights, edges = np.empty(count - 1), np.empty((count - 1, 2), np.int64)
    for step in range(count - 1):
        reach = np.maximum(matrix[latest, left], cores[left]).clip(cores[latest])
        sources[reach < lightest] = latest
        place = np.minimum(lightest, reach, out=lightest).argmin()
        latest = left[place]
        weights[step], edges[step] = lightest[place], (sources[place], latest)
        left[place], lightest[place], sources[place] = left[-1], lightest[-1], sources[-1]
        left, lightest, sources = left[:-1], lightest[:-1], sources[:-1]
    return weights, edges


def _of_sparse(matrix: Any, min_samples: int) -> tuple[Any, Any]:
    """Only the stored entries are edges, and only they count for a core."""
    rows = np.repeat(np.arange(matrix.shape[0]), counts := np.diff(matrix.indptr))
    if np.isnan(matrix.data).any() or abs(matrix - matrix.T).max() > 1e-7 * matrix.max():
        raise ValueError("The precomputed distance matrix must be symmetric, and hold no NaN")
    if counts.min() < min_samples:
        raise ValueError(f"Each row of a sparse matrix needs min_samples = {min_samples} entries")
    cores = matrix.data[np.lexsort([matrix.data, rows])][matrix.indptr[:-1] + min_samples - 1]
    reach = np.maximum(matrix.data, np.maximum(cores[rows], cores[matrix.indices]))
    # SciPy would drop an edge of weight 0, so it gets the weights' ranks from 1.
    weights, ranks = np.unique(reach, return_inverse=True)
    graph = sparse.csr_array((ranks + 1.0, matrix.indices, matrix.indptr), matrix.shape)
    tree = minimum_spanning_tree(graph).tocoo()
    if tree.nnz != matrix.shape[0] - 1:
        raise ValueError("The sparse matrix must be one connected component; cluster each alone")
    edges = np.stack([tree.row, tree.col], 1).astype(np.int64)
    return weights[tree.data.astype(np.intp) - 1], edges


def tree_of_matrix(matrix: Any, min_samples: int) -> tuple[Any, Any]:
    if matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"The precomputed distance matrix must be square, got {matrix.shape}")
    weights, edges = (_of_sparse if sparse.issparse(matrix) else _of_dense)(matrix, min_samples)
    order = np.argsort(weights, kind="stable")
    return weights[order], edges[order]
