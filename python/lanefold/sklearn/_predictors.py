"""Classification and regression by the nearest neighbours."""

# mypy: disable-error-code="misc"
import warnings
from typing import Any, TypeVar

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.exceptions import DataConversionWarning
from sklearn.utils import check_array, check_consistent_length
from sklearn.utils.multiclass import check_classification_targets

from lanefold.sklearn._checks import check_choice
from lanefold.sklearn._neighbours import Nearest

_Self = TypeVar("_Self", bound="_Predictor")
# Votes are counted for this many queries times classes at a time.
_MOST_VOTES = 1 << 22


class _Predictor(Nearest):
    def __init__(
        self,
        n_neighbors: int | None = 5,
        *,
        weights: Any = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = 2,
        metric: Any = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors, self.weights, self.algorithm = n_neighbors, weights, algorithm
        self.metric, self.p, self.metric_params = metric, p, metric_params
        self.leaf_size, self.n_jobs = leaf_size, n_jobs

    def _keep_targets(self, y: Any) -> None:
        raise NotImplementedError

    def fit(self: _Self, X: Any, y: Any) -> _Self:  # type: ignore[override]
        """Prepares a copy of the rows of `X` for searches, and keeps their targets."""
        if not callable(self.weights):
            check_choice("weights", self.weights, ("uniform", "distance", None))
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )
        super().fit(X)
        targets = check_array(y, ensure_2d=False, dtype=None, input_name="y", copy=True)
        check_consistent_length(np.empty(self.n_samples_fit_), targets)
        self._keep_targets(targets)
        return self

    def _weighted_neighbours(self, X: Any) -> tuple[Any, Any]:
        distances, indices = self.kneighbors(X)
        if callable(self.weights):
            return indices, np.asarray(self.weights(distances), np.float64)
        if self.weights != "distance":
            return indices, np.ones(indices.shape)
        with np.errstate(divide="ignore", over="ignore"):
            weights = 1 / distances
        # Neighbours at distance 0 share all the weight.
        is_infinite = np.isinf(weights)
        return indices, np.where(is_infinite.any(1, keepdims=True), is_infinite, weights)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


class KNeighborsClassifier(ClassifierMixin, _Predictor):
    """As scikit-learn's. `algorithm`, `leaf_size` and `n_jobs` have no effect."""

    def _keep_targets(self, y: Any) -> None:
        if y.ndim == 2 and y.shape[1] == 1:
            message = "A column-vector y was passed when a 1d array was expected."
            warnings.warn(message, DataConversionWarning, stacklevel=3)
        self.outputs_2d_ = y.ndim == 2 and y.shape[1] > 1
        check_classification_targets(y)
        found = [np.unique(column, return_inverse=True) for column in y.reshape(len(y), -1).T]
        classes, self._numbers = map(list, zip(*found, strict=True))
        self.classes_ = classes if self.outputs_2d_ else classes[0]

    def _tallied(self, X: Any, finish: Any) -> list[Any]:
        """For each output, `finish(votes, classes)` of all queries."""
        indices, weights = self._weighted_neighbours(X)
        if not weights.any(1).all():
            raise ValueError("All neighbors of some sample have zero weights")
        outputs = []
        each = self.classes_ if self.outputs_2d_ else [self.classes_]
        for numbers, classes in zip(self._numbers, each, strict=True):
            parts, step = [], max(_MOST_VOTES // len(classes), 1)
            for first in range(0, len(indices), step):
                chosen, own = numbers[indices[first : first + step]], weights[first : first + step]
                places = chosen + len(classes) * np.arange(len(chosen))[:, None]
                votes = np.bincount(places.ravel(), own.ravel(), len(chosen) * len(classes))
                parts.append(finish(votes.reshape(len(chosen), -1), classes))
            outputs.append(np.concatenate(parts))
        return outputs

    def predict(self, X: Any) -> Any:
        """The class with the most weight among each row's neighbours. A tie goes to the first."""
        found = self._tallied(X, lambda votes, classes: classes[votes.argmax(1)])
        return np.stack(found, 1) if self.outputs_2d_ else found[0]

    def predict_proba(self, X: Any) -> Any:
        """Each class's share of that weight."""
        found = self._tallied(X, lambda votes, _: votes / votes.sum(1, keepdims=True))
        return found if self.outputs_2d_ else found[0]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class KNeighborsRegressor(RegressorMixin, _Predictor):
    """As scikit-learn's. `algorithm`, `leaf_size` and `n_jobs` have no effect."""

    def _keep_targets(self, y: Any) -> None:
        self._targets = y if y.dtype.kind == "f" else y.astype(np.float64)

    def predict(self, X: Any) -> Any:
        """The weighted mean of the targets of each row's neighbours."""
        indices, weights = self._weighted_neighbours(X)
        if self.weights in ("uniform", None):
            return self._targets[indices].mean(1)
        shares = weights / weights.sum(1, keepdims=True)
        return np.einsum("ik,ik...->i...", shares, self._targets[indices])
