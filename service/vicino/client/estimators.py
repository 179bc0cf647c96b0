"""scikit-learn's neighbour estimators, with the points held and searched by a Vicino server."""

import os
import uuid
import weakref
from contextlib import suppress
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from vicino.arrays import Array, Floats, Ints
from vicino.client.clients import Client
from vicino.errors import InvalidError, NotFoundError, VicinoError
from vicino.metrics import from_scikit_learn
from vicino.spec import index_from_scikit_learn

_CHECKS = {"dtype": [np.float64, np.float32], "accept_sparse": "csr"}


def _drop(client: Client, name: str, owner: int) -> None:
    if os.getpid() == owner:
        with client, suppress(VicinoError):
            client.drop(name)


class _Remote:
    """A dataset that lasts as long as this object does in the process that made it. Forked children share it."""

    def __init__(self, client: Client, settings: dict[str, Any], points: Floats, columns: dict[str, Any]) -> None:
        self.client, self.name, self.owner = client, f"estimator-{uuid.uuid4().hex}", os.getpid()
        weakref.finalize(self, _drop, client, self.name, self.owner)
        client.create(self.name, **settings)
        # Every read names this version, since behind a proxy the next request may reach another replica.
        self.version = client.upsert(self.name, points, ids=range(points.shape[0]), **columns).version
        client.build(self.name)


class _Neighbors(BaseEstimator):  # type: ignore[misc]
    """`algorithm` may also be `hnsw`, the only one that is approximate. `n_jobs` is the server's business."""

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: str | None = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float = 2,
        metric: str = "minkowski",
        n_jobs: int | None = None,
        ef_search: int | None = None,
        url: str | None = None,
    ) -> None:
        self.n_neighbors, self.weights, self.algorithm, self.leaf_size = n_neighbors, weights, algorithm, leaf_size
        self.p, self.metric, self.n_jobs, self.ef_search, self.url = p, metric, n_jobs, ef_search, url

    def _settings(self) -> dict[str, Any]:
        metric, p = from_scikit_learn(self.metric, self.p)
        if metric == "haversine":
            raise ValueError(
                "metric: a server takes haversine in degrees; for scikit-learn's radians, use vicino.neighbors"
            )
        if sparse.issparse(self._points):
            return {"sparse": {"metric": metric}}
        index = index_from_scikit_learn(self.algorithm, self.leaf_size)
        return {"metric": metric, "p": p, "index": index, "dtype": self._points.dtype.name}

    def _hold(self, points: Floats, **columns: Any) -> Self:
        self._points, self._columns, self.n_samples_fit_ = points, columns, points.shape[0]
        self._fitted_settings = self._settings()
        self._remote: _Remote | None = None
        self._dataset()
        return self

    def _dataset(self) -> _Remote:
        if self._remote is None:
            # `set_params` changes the next fit, not this one. A pickle from version 0.1 has only its parameters.
            settings = getattr(self, "_fitted_settings", None) or self._settings()
            try:
                self._remote = _Remote(Client(self.url), settings, self._points, self._columns)
            except InvalidError as error:
                raise ValueError(error.detail) from None
        return self._remote

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        # A copy uploads the points again when it is first used, so it does not depend on this one staying alive.
        state: dict[str, Any] = super().__getstate__()
        return state | {"_remote": None} if "_remote" in state else state

    def _ask(self, task: str, queries: Any, k: int | None = None, **options: Any) -> list[Any]:
        """Without queries, each training point asks, and is left out of its own answer."""
        check_is_fitted(self)
        k, available = self.n_neighbors if k is None else k, self.n_samples_fit_ - (queries is None)
        if not 0 < k <= available:
            raise ValueError(
                f"Expected 0 < n_neighbors <= n_samples_fit, but n_neighbors = {k}, n_samples_fit = {available}"
            )
        if queries is None:
            options["ids"] = range(self.n_samples_fit_)
        else:
            queries = validate_data(self, queries, **_CHECKS, reset=False)
            if sparse.issparse(queries) != sparse.issparse(self._points):
                queries = queries.toarray() if sparse.issparse(queries) else sparse.csr_array(queries)
        return self._send(task, queries, k=k, ef_search=self.ef_search, **options)

    def _send(self, task: str, queries: Any, **options: Any) -> list[Any]:
        remote = self._dataset()
        ask = getattr(remote.client, f"{task}_batch")
        try:
            return list(ask(remote.name, queries, min_version=remote.version, **options))
        except NotFoundError:
            if remote.owner == os.getpid():
                raise
        # The parent of this process has dropped the dataset, so the points are uploaded again.
        self._remote = None
        return self._send(task, queries, **options)

    def kneighbors(
        self,
        X: Any = None,
        n_neighbors: int | None = None,
        return_distance: bool = True,
    ) -> tuple[Floats, Ints] | Ints:
        found = [answer["neighbors"] for answer in self._ask("neighbors", X, n_neighbors)]
        distances, rows = (np.array([[each[field] for each in row] for row in found]) for field in ("distance", "id"))
        return (distances, rows) if return_distance else rows


class NearestNeighbors(_Neighbors):
    def fit(self, X: Any, y: Any = None) -> Self:
        return self._hold(validate_data(self, X, **_CHECKS))


class KNeighborsClassifier(ClassifierMixin, _Neighbors):  # type: ignore[misc]
    def fit(self, X: Any, y: Any) -> Self:
        points, labels = validate_data(self, X, y, **_CHECKS)
        check_classification_targets(labels)
        self.classes_, codes = np.unique(labels, return_inverse=True)
        return self._hold(points, labels=codes)

    def predict(self, X: Any) -> Array:
        codes = [answer["label"] for answer in self._ask("classify", X, weights=self.weights)]
        return np.asarray(self.classes_[codes])

    def predict_proba(self, X: Any) -> Floats:
        answers = self._ask("classify", X, weights=self.weights)
        probabilities = np.zeros((len(answers), len(self.classes_)))
        for row, answer in zip(probabilities, answers, strict=True):
            row[list(map(int, answer["probabilities"]))] = list(answer["probabilities"].values())
        return probabilities


class KNeighborsRegressor(RegressorMixin, _Neighbors):  # type: ignore[misc]
    def fit(self, X: Any, y: Any) -> Self:
        points, targets = validate_data(self, X, y, **_CHECKS, y_numeric=True)
        return self._hold(points, targets=targets.astype(np.float64))

    def predict(self, X: Any) -> Floats:
        return np.array([answer["value"] for answer in self._ask("regress", X, weights=self.weights)])
