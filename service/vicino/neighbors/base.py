"""What the estimators share: reading their arguments, fitting the index, and finding neighbours."""

from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral
from typing import Any, cast, get_args

import numpy as np
from scipy import sparse
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from vicino import limits
from vicino.arrays import Floats, Ints, frozen
from vicino.client.sparse_inputs import rows_of_matrix
from vicino.errors import InvalidError
from vicino.features.parse import check_range
from vicino.features.terms import checked_rows
from vicino.indexes.auto import exact_for_batches
from vicino.indexes.base import SearchTarget
from vicino.indexes.extras import check_installed
from vicino.indexes.registry import bounded, build_index
from vicino.kernels.distances import unit_vectors
from vicino.messages.queries import SearchOptions
from vicino.messages.validation import parse_value
from vicino.metrics import Metric, from_scikit_learn, metric_named
from vicino.neighbors.searcher import DenseSearcher, Points, Searcher, SparseSearcher
from vicino.search.votes import even_bounds
from vicino.settings import usable_cores
from vicino.sparse_rows import SparseRows
from vicino.spec import INDEX_SPECS, DatasetSettings, SparseMetric, index_from_scikit_learn

_EFFORTS = ("effort", "ef_search", "target_recall")


@contextmanager
def as_value_errors() -> Iterator[None]:
    """scikit-learn's tools expect a ValueError for bad arguments."""
    try:
        yield
    except InvalidError as error:
        raise ValueError(error.detail) from None


def _plain(value: Any) -> Any:
    """A grid search gives NumPy's numbers, which the settings' strict types do not take."""
    return value.item() if isinstance(value, np.generic) else value


def _searched(points: Floats, metric: Metric) -> Floats:
    """scikit-learn gives places in radians, and takes any angle."""
    if not metric.on_sphere:
        return points
    if points.shape[1] != 2:
        raise ValueError(f"X has {points.shape[1]} features; haversine takes a latitude and a longitude, in radians")
    return frozen(unit_vectors(np.ascontiguousarray(np.degrees(points, dtype=np.float64))))


def _sparse_rows(matrix: Any) -> SparseRows:
    with as_value_errors():
        return checked_rows(rows_of_matrix(matrix), lambda row: f"X[{row}]")


def check_choice(name: str, value: object, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise ValueError(f"{name}: got {value!r}; expected one of {', '.join(choices)}")


def check_k(k: Any) -> int:
    if isinstance(k, bool) or not isinstance(k, Integral):
        raise TypeError(f"n_neighbors: got {k!r}; expected an integer")
    if int(k) < 1:
        raise ValueError(f"Expected n_neighbors > 0. Got {k}")
    return int(k)


def graph_of(mode: str, rows: Ints, distances: Floats, bounds: Ints, columns: int) -> Any:
    """A CSR matrix whose rows are sorted by distance, as scikit-learn wants a precomputed graph."""
    check_choice("mode", mode, ("connectivity", "distance"))
    kind = sparse.csr_array if get_config().get("sparse_interface") == "sparray" else sparse.csr_matrix
    values = distances if mode == "distance" else np.ones(len(rows))
    return kind((values, rows, bounds), shape=(len(bounds) - 1, columns))


class NeighborsBase(BaseEstimator):  # type: ignore[misc]
    """The search is exact unless `algorithm` is an approximate kind, which takes `effort` or `target_recall`."""

    def __init__(
        self,
        n_neighbors: int,
        algorithm: str,
        leaf_size: int,
        p: float,
        metric: str,
        metric_params: dict[str, Any] | None,
        n_jobs: int | None,
        ef_search: int | None,
        target_recall: float | None,
        effort: int | None,
    ) -> None:
        self.n_neighbors, self.algorithm, self.leaf_size, self.n_jobs = n_neighbors, algorithm, leaf_size, n_jobs
        self.p, self.metric, self.metric_params = p, metric, metric_params
        self.ef_search, self.target_recall, self.effort = ef_search, target_recall, effort

    def _settings(self) -> DatasetSettings:
        """The arguments as a dataset's settings, which know what goes together."""
        check_choice("algorithm", self.algorithm, tuple(INDEX_SPECS))
        if not isinstance(self.metric, str):
            raise ValueError(f"metric: got {self.metric!r}; expected a name, since the search is compiled")
        # scikit-learn's own `effective_metric_params_` has `"w": None`.
        params = {name: value for name, value in (self.metric_params or {}).items() if value is not None}
        metric, p = from_scikit_learn(self.metric, _plain(params.pop("p", self.p)))
        if params:
            raise ValueError(
                f"metric_params: got {min(params)!r}; only p is known, so scale the columns to weight them"
            )
        index = index_from_scikit_learn(self.algorithm, _plain(self.leaf_size))
        settings: DatasetSettings = parse_value(DatasetSettings, {"metric": metric, "p": p, "index": index})
        return settings

    def _begin_fit(self, *data: Any, **checks: Any) -> Any:
        """scikit-learn's checks of X and y. They note the new width, so the old index must not outlast them."""
        self.__dict__.pop("_searcher", None)
        return validate_data(self, *data, accept_sparse="csr", **checks)

    def _fit_index(self, points: Any) -> None:
        """The last step of a fit, since the index is what marks the estimator as fitted."""
        if self.n_neighbors is not None:
            check_k(self.n_neighbors)
        with as_value_errors():
            settings = self._settings()
        self._default_target = SearchTarget(*settings.index.default_target())
        self._searcher = (self._sparse_searcher if sparse.issparse(points) else self._dense_searcher)(points, settings)
        self.n_samples_fit_ = points.shape[0]
        self.effective_metric_ = settings.metric
        self.effective_metric_params_ = {} if settings.p is None else {"p": settings.p}

    def _sparse_searcher(self, points: Any, settings: DatasetSettings) -> Searcher:
        """An inverted index searches exactly, whatever `algorithm` says."""
        check_choice("metric of a sparse matrix", settings.metric, get_args(SparseMetric))
        self._check_search_arguments(metric_named(settings.metric))
        return SparseSearcher(_sparse_rows(points), cast(SparseMetric, settings.metric))

    def _dense_searcher(self, points: Any, settings: DatasetSettings) -> Searcher:
        if points.shape[1] > limits.MAX_DIM:
            raise ValueError(f"X has {points.shape[1]} features; the limit is {limits.MAX_DIM}")
        # Always a copy: the index would not notice a later change to the caller's array, and would answer wrongly.
        vectors: Floats = frozen(
            np.array(points, np.float32 if np.can_cast(points.dtype, np.float32) else np.float64, order="C")
        )
        with as_value_errors():
            check_installed(settings.index)
            check_range(vectors, lambda row: f"X[{row}]")
        metric = metric_named(settings.metric, settings.p)
        if metric.on_sphere:
            # On a sphere of radius 1, distances are scikit-learn's radians.
            vectors, metric = _searched(vectors, metric), metric._replace(sphere_radius=1.0)
        self._check_search_arguments(metric)
        if self.algorithm == "auto":
            return DenseSearcher(exact_for_batches(bounded(vectors, metric)))
        return DenseSearcher(build_index(vectors, metric, settings.index))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _check_search_arguments(self, metric: Metric) -> None:
        """Those that each search reads anew. A bad one should fail the fit, and before its index is built."""
        self._target()
        self._threads()

    def _target(self) -> SearchTarget:
        """Read at each search, so that the effort can be changed after `fit`."""
        given = {name: _plain(value) for name in _EFFORTS if (value := getattr(self, name, None)) is not None}
        if not given:
            return self._default_target
        if len(given) > 1:
            raise ValueError(f"give at most one of {' and '.join(given)}; set the other to None")
        with as_value_errors():
            parse_value(SearchOptions, given)
        return SearchTarget(given.get("effort", given.get("ef_search")), given.get("target_recall"))

    def _threads(self) -> int | None:
        """As in scikit-learn's own scan, None uses every core."""
        jobs = self.n_jobs
        if jobs is None:
            return None
        if not isinstance(jobs, int | np.integer) or jobs == 0:
            raise ValueError(f"n_jobs: got {jobs!r}; expected None or an integer other than 0")
        return int(jobs) if jobs > 0 else max(1, usable_cores() + 1 + int(jobs))

    def _queries(self, X: Any) -> Points | None:
        if not hasattr(self, "_searcher"):
            check_is_fitted(self, "_searcher")
        if X is None:
            return None
        if isinstance(self._searcher, SparseSearcher):
            is_plain = sparse.issparse(X) and X.shape[1:] == (self.n_features_in_,) and X.shape[0]
            return _sparse_rows(
                X if is_plain else sparse.csr_array(validate_data(self, X, accept_sparse="csr", reset=False))
            )
        # scikit-learn's checks take longer than a search for one row, so a plain array that needs none skips them.
        is_plain = type(X) is np.ndarray and X.dtype.kind in "fiu" and X.shape[1:] == (self.n_features_in_,) and len(X)
        if is_plain and not hasattr(self, "feature_names_in_") and float(np.abs(X).max()) <= limits.MAX_MAGNITUDE:
            return _searched(cast(Floats, X), self._searcher.metric)
        queries = validate_data(self, X, accept_sparse="csr", dtype=[np.float64, np.float32], reset=False)
        # The training points are dense, so rows of this width are known to fit.
        queries = queries.toarray() if sparse.issparse(queries) else queries
        with as_value_errors():
            check_range(queries, lambda row: f"X[{row}]")
        return _searched(queries, self._searcher.metric)

    def _nearest(self, X: Any, n_neighbors: int | None = None) -> tuple[Ints, Floats]:
        queries, k = self._queries(X), check_k(self.n_neighbors if n_neighbors is None else n_neighbors)
        if k > self.n_samples_fit_ - (queries is None):
            raise ValueError(
                f"Expected n_neighbors {'<' if queries is None else '<='} n_samples_fit, but n_neighbors = {k}, "
                f"n_samples_fit = {self.n_samples_fit_}, "
                f"n_samples = {self.n_samples_fit_ if queries is None else len(queries)}"
            )
        with as_value_errors():
            return self._searcher.nearest(queries, k, self._target(), self._threads())

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> tuple[Floats, Ints] | Ints:
        """Distances and row numbers, each (queries, k). Without X, each training point's among the others."""
        rows, distances = self._nearest(X, n_neighbors)
        return (distances, rows) if return_distance else rows

    def kneighbors_graph(self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity") -> Any:
        """The neighbours as a sparse matrix, (queries, training points), of ones or of distances."""
        rows, distances = self._nearest(X, n_neighbors)
        return graph_of(mode, rows.ravel(), distances.ravel(), even_bounds(*rows.shape), self.n_samples_fit_)
