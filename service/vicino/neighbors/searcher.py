"""One index over an estimator's training points, with arrays in and out and no store behind it."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from vicino.arrays import Floats, Ints, frozen, row_slices
from vicino.indexes.base import Demand, Found, Index, Saved, SearchTarget
from vicino.indexes.inverted import InvertedIndex, TermQueries
from vicino.indexes.registry import load_index, save_index
from vicino.indexes.runner import Hits, search_index
from vicino.metrics import METRICS, Metric
from vicino.search.executor import without_own
from vicino.sparse_rows import SparseRows
from vicino.spec import SparseMetric
from vicino.steps import Steps, finish

_FIRST_K_FOR_RADIUS, _WIDENING = 32, 4
# Bounds the float64 copy of the queries, and the neighbours that a radius search holds before it cuts them.
_VALUES_AT_ONCE = 1 << 23


Points = Floats | SparseRows


class Searcher(ABC):
    """Queries of None stand for the training points, each of which is then left out of its own answer."""

    def __init__(self, points: Points, width: int, metric: Metric) -> None:
        """`width` is about how many values a point has."""
        self._points, self._width, self.metric = points, width, metric

    @abstractmethod
    def _steps(self, queries: Any, k: int, target: SearchTarget, threads: int | None) -> Steps[Hits]: ...

    def _search(self, queries: Points | None, chosen: Ints, k: int, target: SearchTarget, threads: int | None) -> Found:
        run = (self._points if queries is None else queries)[chosen]
        rows, distances, *_ = finish(self._steps(run, k + (queries is None), target, threads))
        return without_own(rows, distances, chosen, k) if queries is None else (rows, distances)

    def nearest(self, queries: Points | None, k: int, target: SearchTarget, threads: int | None) -> Found:
        """k must not be more than there are neighbours."""
        runs = row_slices(len(self._points if queries is None else queries), self._width, _VALUES_AT_ONCE)
        found = [self._search(queries, np.arange(run.start, run.stop), k, target, threads) for run in runs]
        rows, distances = zip(*found, strict=True)
        return found[0] if len(found) == 1 else (np.concatenate(rows), np.concatenate(distances))

    def within(
        self, queries: Points | None, radii: Floats, target: SearchTarget, threads: int | None
    ) -> tuple[list[Ints], list[Floats]]:
        """Each query's rows within its radius, nearest first. Those whose k-th is still inside are searched deeper."""
        size, width = len(self._points), self._width
        available, k = size - (queries is None), _FIRST_K_FOR_RADIUS
        all_rows: list[Ints] = [np.empty(0, np.int64)] * len(radii)
        all_distances: list[Floats] = [np.empty(0)] * len(radii)
        pending = np.arange(len(radii) if available else 0)
        while len(pending):
            k, deeper = min(k, available), []
            for run in row_slices(len(pending), max(width, k), _VALUES_AT_ONCE):
                chosen = pending[run]
                rows, distances = self._search(queries, chosen, k, target, threads)
                counts = (distances <= radii[chosen, None]).sum(axis=1).tolist()
                for at, (query, count) in enumerate(zip(chosen.tolist(), counts, strict=True)):
                    if count == k < available:
                        deeper.append(query)
                    else:
                        all_rows[query], all_distances[query] = rows[at, :count].copy(), distances[at, :count].copy()
            pending, k = np.array(deeper, np.int64), k * _WIDENING
        return all_rows, all_distances


class DenseSearcher(Searcher):
    def __init__(self, index: Index) -> None:
        super().__init__(index.vectors, index.vectors.shape[1], index.metric)
        self.index = index

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (*save_index(self.index), tuple(self.index.metric))

    def _steps(self, queries: Floats, k: int, target: SearchTarget, threads: int | None) -> Steps[Hits]:
        demand = Demand(k, len(self._points), target=target)
        return search_index(self.index, np.ascontiguousarray(queries, np.float64), demand, threads=threads)


class SparseSearcher(Searcher):
    def __init__(self, rows: SparseRows, name: SparseMetric) -> None:
        # Copies, since the caller's matrix may change, and joblib may hand over mapped arrays.
        self._rows, self._name = SparseRows(np.array(rows.bounds), np.array(rows.terms), np.array(rows.values)), name
        super().__init__(self._rows, 1 + len(rows.terms) // len(rows), METRICS[name])
        self._index = InvertedIndex.build(self._rows, self._rows.values, name)

    def __reduce__(self) -> tuple[Any, ...]:
        return SparseSearcher, (self._rows, self._name)

    def _steps(self, queries: SparseRows, k: int, target: SearchTarget, threads: int | None) -> Steps[Hits]:
        return self._index.search(TermQueries(queries), k, None, threads)


def _unpickled(arrays: dict[str, Any], facts: dict[str, Any], metric: tuple[Any, ...]) -> Searcher:
    # Kernels take only plain, aligned, read-only arrays, and joblib may hand over mapped ones.
    plain = {name: frozen(np.require(array, requirements=["C", "A", "E"])) for name, array in arrays.items()}
    return DenseSearcher(load_index(Saved(plain, facts), Metric(*metric)))
