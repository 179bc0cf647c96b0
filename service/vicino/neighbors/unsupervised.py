"""The estimators that only find neighbours."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from vicino.arrays import Array, Floats, Ints, objects
from vicino.neighbors.base import NeighborsBase, as_value_errors, check_choice, check_k, graph_of


class NearestNeighbors(NeighborsBase):
    """As `sklearn.neighbors.NearestNeighbors`. Radius results always come nearest first."""

    def __init__(
        self,
        *,
        n_neighbors: int = 5,
        radius: float = 1.0,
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
        self.radius = radius

    def fit(self, X: Any, y: Any = None) -> Self:
        self._fit_index(self._begin_fit(X))
        return self

    def _within(self, X: Any, radius: Any) -> tuple[list[Ints], list[Floats]]:
        queries, radius = self._queries(X), self.radius if radius is None else radius
        if radius is None:
            raise ValueError("radius: got None; give one to this call or to the estimator")
        radii, count = np.asarray(radius, np.float64), self.n_samples_fit_ if queries is None else len(queries)
        if radii.shape not in ((), (1,), (count,)):
            raise ValueError(
                f"radius: got shape {radii.shape}; expected one radius, or one for each of {count} queries"
            )
        if np.isnan(radii).any() or (self._searcher.metric.is_distance and (radii < 0).any()):
            raise ValueError(f"radius: got {radii.min()}; expected at least 0")
        with as_value_errors():
            return self._searcher.within(queries, np.broadcast_to(radii, count), self._target(), self._threads())

    def radius_neighbors(
        self, X: Any = None, radius: Any = None, return_distance: bool = True, sort_results: bool = False
    ) -> tuple[Array, Array] | Array:
        """Distances and row numbers, each an array of one array for every query. The radius is inclusive."""
        rows, distances = self._within(X, radius)
        return (objects(distances), objects(rows)) if return_distance else objects(rows)

    def radius_neighbors_graph(
        self, X: Any = None, radius: Any = None, mode: str = "connectivity", sort_results: bool = False
    ) -> Any:
        rows, distances = self._within(X, radius)
        bounds = np.cumsum([0, *map(len, rows)])
        return graph_of(mode, np.concatenate(rows), np.concatenate(distances), bounds, self.n_samples_fit_)


class KNeighborsTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, NeighborsBase):  # type: ignore[misc]
    """As `sklearn.neighbors.KNeighborsTransformer`: a graph for estimators that take `metric="precomputed"`."""

    def __init__(
        self,
        *,
        mode: str = "distance",
        n_neighbors: int = 5,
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
        self.mode = mode

    def fit(self, X: Any, y: Any = None) -> Self:
        check_choice("mode", self.mode, ("connectivity", "distance"))
        self._fit_index(self._begin_fit(X))
        self._n_features_out = self.n_samples_fit_
        return self

    def transform(self, X: Any) -> Any:
        # A training point is its own nearest neighbour, and those who read distances expect k others beside it.
        return self.kneighbors_graph(X, check_k(self.n_neighbors) + (self.mode == "distance"), self.mode)
