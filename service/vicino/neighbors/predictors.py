"""The estimators that predict from their neighbours, for one output or several."""

import warnings
from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.exceptions import DataConversionWarning
from sklearn.utils.multiclass import check_classification_targets

from vicino.arrays import Array, Floats, Ints
from vicino.metrics import Metric
from vicino.neighbors.base import NeighborsBase, check_choice
from vicino.search.votes import Vote, Voters, even_bounds
from vicino.spec import Weights


class _Predictor(MultiOutputMixin, NeighborsBase):  # type: ignore[misc]
    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: Weights | Callable[[Floats], Floats] | None = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float = 2,
        metric: str = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        ef_search: int | None = None,
        target_recall: float | None = None,
        effort: int | None = None,
    ) -> None:
        super().__init__(
            n_neighbors, algorithm, leaf_size, p, metric, metric_params, n_jobs, ef_search, target_recall, effort
        )
        self.weights = weights

    def _check_search_arguments(self, metric: Metric) -> None:
        super()._check_search_arguments(metric)
        self._check_weights(metric)

    def _check_weights(self, metric: Metric) -> None:
        if self.weights is not None and not callable(self.weights):
            check_choice("weights", self.weights, ("uniform", "distance"))
        if self.weights == "distance" and not metric.is_distance:
            raise ValueError(f"weights: {self.metric} is not a distance, so it cannot weight; use uniform")

    def _voters(self, X: Any) -> tuple[Ints, Voters]:
        """Every query's neighbours end to end, and their weights."""
        rows, distances = self._nearest(X)
        self._check_weights(self._searcher.metric)
        bounds = even_bounds(*rows.shape)
        if not callable(self.weights):
            return rows.ravel(), Voters.weighted(distances.ravel(), bounds, self.weights or "uniform")
        weights = np.asarray(self.weights(distances), np.float64)
        if weights.shape != rows.shape or not (weights >= 0).all() or not weights.any(axis=1).all():
            raise ValueError("weights: expected a weight of at least 0 for each distance, and no row of only 0")
        # 1 / distance is infinite at distance 0. Such neighbours take all the weight, as under "distance".
        infinite = np.isinf(weights)
        weights = np.where(infinite.any(axis=1, keepdims=True), infinite, weights)
        return rows.ravel(), Voters(weights.ravel(), bounds)


class KNeighborsClassifier(ClassifierMixin, _Predictor):  # type: ignore[misc]
    """As `sklearn.neighbors.KNeighborsClassifier`. Without X, it predicts each training point from the others."""

    def fit(self, X: Any, y: Any) -> Self:
        points, labels = self._begin_fit(X, y, multi_output=True)
        labels = labels.toarray() if hasattr(labels, "toarray") else labels
        if labels.shape[1:] == (1,):
            message = "A column-vector y was passed when a 1d array was expected; use y.ravel()."
            warnings.warn(message, DataConversionWarning, stacklevel=2)
        check_classification_targets(labels)
        self._outputs = [np.unique(column, return_inverse=True) for column in labels.reshape(len(labels), -1).T]
        self.outputs_2d_ = len(self._outputs) > 1
        self.classes_ = self._per_output([classes for classes, _ in self._outputs])
        self._fit_index(points)
        return self

    def _per_output(self, results: list[Array]) -> Any:
        return results if self.outputs_2d_ else results[0]

    def _votes(self, X: Any) -> Iterator[tuple[Array, Ints, Vote]]:
        """For each output: its classes, the class of each neighbour, and the vote."""
        rows, voters = self._voters(X)
        for classes, codes in self._outputs:
            voted = codes[rows]
            yield classes, voted, voters.vote(voted, len(classes))

    def predict(self, X: Any) -> Array:
        columns = [classes[vote.winners[0]] for classes, _, vote in self._votes(X)]
        return np.column_stack(columns) if self.outputs_2d_ else np.asarray(columns[0])

    def predict_proba(self, X: Any) -> Floats | list[Floats]:
        results = []
        for classes, voted, vote in self._votes(X):
            count = len(vote.tied)
            cells = np.arange(count)[:, None] * len(classes) + voted.reshape(count, -1)
            results.append(np.bincount(cells.ravel(), vote.shares, count * len(classes)).reshape(count, -1))
        probabilities: Floats | list[Floats] = self._per_output(results)
        return probabilities

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class KNeighborsRegressor(RegressorMixin, _Predictor):  # type: ignore[misc]
    """As `sklearn.neighbors.KNeighborsRegressor`. Without X, it predicts each training point from the others."""

    def fit(self, X: Any, y: Any) -> Self:
        points, targets = self._begin_fit(X, y, multi_output=True, y_numeric=True)
        self._targets = np.array(targets, np.float64)
        self._fit_index(points)
        return self

    def predict(self, X: Any) -> Floats:
        rows, voters = self._voters(X)
        columns = [voters.means(column[rows])[0][0] for column in self._targets.reshape(len(self._targets), -1).T]
        return np.column_stack(columns) if self._targets.ndim == 2 else columns[0]
