"""One index over an estimator's training points, with arrays in and out and no store behind it."""

from typing import Any

import numpy as np

from vicino.arrays import Floats, Ints, frozen, row_slices
from vicino.indexes.base import Demand, Found, Index, Saved, SearchTarget
from vicino.indexes.registry import load_index, save_index
from vicino.indexes.runner import search_index
from vicino.metrics import Metric
from vicino.search.executor import without_own
from vicino.steps import finish

_FIRST_K_FOR_RADIUS, _WIDENING = 32, 4
# Bounds the float64 copy of the queries, and the neighbours that a radius search holds before it cuts them.
_VALUES_AT_ONCE = 1 << 23


class Searcher:
    """Queries of None stand for the training points, each of which is then left out of its own answer."""

    def __init__(self, index: Index) -> None:
        self.index = index

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (*save_index(self.index), tuple(self.index.metric))

    def _search(self, queries: Floats | None, chosen: Ints, k: int, target: SearchTarget, threads: int | None) -> Found:
        points = self.index.vectors
        run = np.ascontiguousarray((points if queries is None else queries)[chosen], np.float64)
        demand = Demand(k + (queries is None), len(points), target=target)
        rows, distances, *_ = finish(search_index(self.index, run, demand, threads=threads))
        return without_own(rows, distances, chosen, k) if queries is None else (rows, distances)

    def nearest(self, queries: Floats | None, k: int, target: SearchTarget, threads: int | None) -> Found:
        """k must not be more than there are neighbours."""
        count, width = (self.index.vectors if queries is None else queries).shape
        runs = row_slices(count, width, _VALUES_AT_ONCE)
        found = [self._search(queries, np.arange(run.start, run.stop), k, target, threads) for run in runs]
        rows, distances = zip(*found, strict=True)
        return found[0] if len(found) == 1 else (np.concatenate(rows), np.concatenate(distances))

    def within(
        self, queries: Floats | None, radii: Floats, target: SearchTarget, threads: int | None
    ) -> tuple[list[Ints], list[Floats]]:
        """Each query's rows within its radius, nearest first. Those whose k-th is still inside are searched deeper."""
        size, width = self.index.vectors.shape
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


def _unpickled(arrays: dict[str, Any], facts: dict[str, Any], metric: tuple[Any, ...]) -> Searcher:
    # Kernels take only plain, aligned, read-only arrays, and joblib may hand over mapped ones.
    plain = {name: frozen(np.require(array, requirements=["C", "A", "E"])) for name, array in arrays.items()}
    return Searcher(load_index(Saved(plain, facts), Metric(*metric)))
