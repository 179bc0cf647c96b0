"""The sums and distances that a recommendation needs, in the dense part of the points or in the sparse one."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from vicino import limits
from vicino.arrays import Floats, Ints
from vicino.indexes.inverted import TermQueries
from vicino.kernels.distances import pairwise
from vicino.metrics import JACCARD
from vicino.search.query_vectors import QueryVectors
from vicino.snapshot.snapshot import Snapshot
from vicino.snapshot.sparse_part import inverted
from vicino.sparse_rows import SparseRows
from vicino.spec import is_distance

_TERM_NANOSECONDS = 60.0
# Shares that should cancel can leave this much through rounding.
_LEAST_SHARE = 1e-12


def _shares(weights: Floats, liked: int) -> Floats:
    """Each example's share in p + (p - n), or in p where there are no negatives."""
    shares = weights[:liked] / weights[:liked].sum()
    if len(weights) > liked:
        shares = np.concatenate([2 * shares, -weights[liked:] / weights[liked:].sum()])
    return np.asarray(shares)


def _elected(points: Floats, shares: Floats) -> Floats:
    """One row: in each column, the value whose points have the largest sum of shares."""
    order = points.argsort(axis=0)
    values = np.take_along_axis(points, order, axis=0)
    begins_run = np.ones(points.shape, bool)
    begins_run[1:] = values[1:] != values[:-1]
    runs = begins_run.T.cumsum().reshape(-1, len(points)).T
    votes = np.bincount(runs.ravel(), shares[order].ravel())[runs]
    return np.take_along_axis(values, votes.argmax(axis=0, keepdims=True), axis=0)


class Geometry(Protocol):
    """Its points are a matrix or `TermQueries`, either of which can be counted, sliced and searched from."""

    width: int
    pair_nanoseconds: float
    is_distance: bool

    def points(self, parts: list[QueryVectors]) -> Any:
        """These queries, end to end."""

    def stored(self, rows: Ints) -> Any: ...

    def center(self, points: Any, weights: Floats, liked: int) -> Any:
        """The weighted mean of the first `liked` points, moved as far again from that of the others.

        Hamming's metric would find a mean unequal to every value, so the points vote on each one. Jaccard's would
        count a negative value as a member of the set, so only the members with a positive sum of shares are kept.
        """

    def distances_to(self, rows: Ints) -> Callable[[Any], Floats]:
        """Gives the distances from some points to these stored rows: (points, rows)."""


class DenseGeometry:
    def __init__(self, snapshot: Snapshot) -> None:
        self._segment_set = snapshot.searched()
        space = self._segment_set.space
        self.width, self.is_distance = space.transform.width, space.metric.is_distance
        self.pair_nanoseconds = space.metric.pair_nanoseconds(self.width)

    def points(self, parts: list[QueryVectors]) -> Floats:
        return np.concatenate([part.vectors for part in parts])

    def stored(self, rows: Ints) -> Floats:
        return self._segment_set.vectors(rows).astype(np.float64)

    def center(self, points: Floats, weights: Floats, liked: int) -> Floats:
        metric = self._segment_set.space.metric
        if metric.formula == JACCARD:
            return np.asarray(_shares(weights, liked)[None] @ (points != 0) > _LEAST_SHARE, np.float64)
        if metric.is_discrete:
            return _elected(points, _shares(weights, liked))
        center: Floats = np.average(points[:liked], axis=0, weights=weights[:liked], keepdims=True)
        if len(points) > liked:
            away = center - np.average(points[liked:], axis=0, weights=weights[liked:])
            center = np.clip(center + away, -limits.MAX_MAGNITUDE, limits.MAX_MAGNITUDE)
        return center

    def distances_to(self, rows: Ints) -> Callable[[Floats], Floats]:
        metric, vectors = self._segment_set.space.metric, self._segment_set.vectors(rows)
        return lambda points: pairwise(metric, points, vectors)


class SparseGeometry:
    def __init__(self, snapshot: Snapshot) -> None:
        self._segment_set, self._corpus = snapshot.searched(), snapshot.corpus
        self.width = snapshot.settings.values_a_point
        self.pair_nanoseconds = self.width * _TERM_NANOSECONDS
        self.is_distance = is_distance(self._segment_set.space.ranking)

    def points(self, parts: list[QueryVectors]) -> TermQueries:
        terms = [part.terms for part in parts if part.terms is not None]
        return replace(terms[0], rows=SparseRows.joined([each.rows for each in terms]))

    def stored(self, rows: Ints) -> TermQueries:
        return self._corpus.queries(self._rows(rows))

    def _rows(self, rows: Ints) -> SparseRows:
        sparse = self._segment_set.sparse(rows)
        assert sparse is not None
        return sparse

    def center(self, points: TermQueries, weights: Floats, liked: int) -> TermQueries:
        rows, shares = points.rows, _shares(weights, liked)
        if self._segment_set.space.ranking != "jaccard":
            return replace(points, rows=rows.combined(shares))
        members = rows.with_values((rows.values != 0).astype(np.float64)).combined(shares)
        return replace(points, rows=members.with_values((members.values > _LEAST_SHARE).astype(np.float64)))

    def distances_to(self, rows: Ints) -> Callable[[TermQueries], Floats]:
        return inverted(self._rows(rows), self._segment_set.space).distances
