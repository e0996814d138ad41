"""pdist, knn and softmin, which have a first derivative in reverse mode and raise for any other."""

from typing import Any

import torch
from torch import Tensor

from lanefold.torch._autograd import Derivatives, Saved, saves_inputs
from lanefold.torch._distances import NEEDS, NORM
from lanefold.torch._primitive import Primitive
from lanefold.torch._signature import Signature


def _pdist_backward(saved: Saved, grad: Tensor) -> list[Tensor]:
    return [PDIST_BACKWARD(grad, *saved.tensors, *saved.attributes)]


def _knn_backward(saved: Saved, grad: Tensor, _: None) -> Any:
    return KNN_BACKWARD(grad, *saved.tensors, *saved.attributes[:2], saved.needs(0), saved.needs(1))


def _softmin_backward(saved: Saved, grad: Tensor) -> Any:
    return SOFTMIN_BACKWARD(grad, *saved.tensors, *saved.attributes, *map(saved.needs, range(3)))


PDIST = Primitive(
    "pdist", Signature("x:NM -> C", NORM), Derivatives(_pdist_backward, saves=saves_inputs)
)
PDIST_BACKWARD = Primitive("pdist_backward", Signature("grad:C x:NM -> x", NORM), Derivatives())
KNN = Primitive(
    "knn",
    Signature("x1:PM x2:RM -> Pk Pk", f"{NORM}, int k, bool exclude_self"),
    Derivatives(_knn_backward, saves=lambda inputs, attributes, result: (*inputs, result[1])),
    dtypes=lambda dtype: [dtype, torch.int64],
    shards="P",
)
KNN_BACKWARD = Primitive(
    "knn_backward",
    Signature("grad:Pk x1:PM x2:RM index:Pk -> x1 x2", f"{NORM}, {NEEDS}"),
    Derivatives(),
    shards="P",
)
SOFTMIN = Primitive(
    "softmin",
    Signature("x1:PM x2:RM bias?:R -> P", f"{NORM}, float temperature"),
    Derivatives(_softmin_backward, saves=saves_inputs),
    shards="P",
)
SOFTMIN_BACKWARD = Primitive(
    "softmin_backward",
    Signature(
        "grad:P x1:PM x2:RM bias?:R -> x1 x2 bias",
        f"{NORM}, float temperature, {NEEDS}, bool needs_bias",
    ),
    Derivatives(),
    shards="P",
)
