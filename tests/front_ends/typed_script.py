"""A user's script, which `./dev lint` gives to mypy."""

from typing import Any, assert_type

import dask.array as da
import jax
import numpy as np
import torch
from numpy.typing import NDArray

import lanefold as lf
import lanefold.scipy
import lanefold.torch

Host = NDArray[Any]


def twice(x: float) -> float:
    return 2 * x


def results(
    array: NDArray[np.int32], tensor: torch.nn.Parameter, traced: jax.Array, lazy: da.Array
) -> None:
    assert_type(lf.cdist(array, [[1, 2]], p=1), Host)
    assert_type(lf.cdist(x1=tensor, x2=tensor, metric="cosine"), torch.Tensor)
    assert_type(lf.cdist(array, tensor), torch.Tensor)
    assert_type(lf.cdist(traced, array), jax.Array)
    assert_type(lf.cdist(array, lazy), da.Array)
    assert_type(lf.knn(array, array, 3).indices, Host)
    assert_type(lf.knn(tensor, tensor, k=3).distances, torch.Tensor)
    assert_type(lf.knn(lazy, array, 3)[1], da.Array)
    assert_type(lf.radius(tensor, array, 0.5).starts, torch.Tensor)
    assert_type(lf.softmin(traced, traced, temperature=2), jax.Array)
    assert_type(lf.kernel_matmul(lazy, lazy, array), da.Array)
    assert_type(lf.pair_reduce(np.dot, (tensor, tensor), tensor), torch.Tensor)
    assert_type(lf.pair_reduce(np.dot, array, array, "min"), tuple[Host, Host])
    assert_type(lf.pdist(traced), jax.Array)
    assert_type(lf.pdist(lazy), Host)
    assert_type(lf.hypot(2.0, tensor), torch.Tensor)
    assert_type(lf.vector_norm(array, axis=0), Host)
    assert_type(lf.cdist_backward(tensor, tensor, tensor)[0], torch.Tensor)
    assert_type(lf.pdist_backward(array, array), Host)
    assert_type(lf.Index(array).knn(tensor, 1).indices, torch.Tensor)
    assert_type(lf.Index(array).radius(array, 1).starts, Host)
    assert_type(lf.count_within(array, tensor, 1), torch.Tensor)
    assert_type(lf.Index(array).count_within(array, 1), Host)
    assert_type(lf.elementwise(twice)(traced), jax.Array)
    assert_type(lf.reduction(np.exp)(array, axis=0), Host)
    assert_type(lanefold.torch.cdist(tensor, tensor), torch.Tensor)
    assert_type(lanefold.scipy.cdist(array, array), NDArray[np.float64])
    # mypy reports an ignore that was not needed.
    lf.cdist(array, array, rooted=False)  # type: ignore[call-overload]
    lf.knn(array, array, 2.5)  # type: ignore[call-overload]


def nearest(found: lf.Neighbours) -> Any:
    return found.indices[:, 0]
