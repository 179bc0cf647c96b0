"""Exact search of sparse rows, through a list of the rows that hold each term."""

import threading
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from vicino.arrays import Array, Floats, Ints, frozen
from vicino.indexes.base import NO_MASK, Allowed, Found, Plan
from vicino.indexes.runner import Hits, in_steps
from vicino.kernels import postings as formulas
from vicino.kernels.postings import Postings, Scoring, count_rows_with, prepared, search_postings
from vicino.sparse_rows import SparseRows
from vicino.spec import Ranking, ReportedStrategy
from vicino.steps import Steps

INVERTED: ReportedStrategy = "inverted"
INVERTING_NANOSECONDS = 150
"""For each pair."""
INVERTING_SECONDS_A_ROW = 2e-5
"""To read, invert and write a row with some dozens of terms."""
_POSTING_NANOSECONDS, _NEIGHBOR_NANOSECONDS = 1.5, 200
# Common words stand in most texts, and rare ones in hardly any. A query's term has about this share of the rows.
_USUAL_SHARE = 0.15


_FORMULAS: dict[Ranking, int] = {
    "bm25": formulas.BM25,
    "dot": formulas.DOT,
    "cosine": formulas.COSINE,
    "euclidean": formulas.EUCLIDEAN,
    "manhattan": formulas.MANHATTAN,
    "jaccard": formulas.JACCARD,
}


@dataclass(frozen=True, slots=True)
class TermQueries:
    """Weighted sparse rows to search from. See `Scoring` for the other fields."""

    rows: SparseRows
    saturation: tuple[float, float] = (0.0, 0.0)
    sharing_only: bool = False

    def __len__(self) -> int:
        return len(self.rows.bounds) - 1

    def __getitem__(self, which: slice | Array) -> "TermQueries":
        return replace(self, rows=self.rows[which])


class _Scratch(threading.local):
    """Zeros for the kernel to add scores in. Fresh ones would cost a page fault for every 512 rows of every query."""

    zeros = np.zeros(0)

    def of_length(self, length: int) -> Floats:
        if len(self.zeros) < length:
            self.zeros = np.zeros(length)
        return self.zeros[:length]


_scratch = _Scratch()


class InvertedIndex:
    def __init__(self, postings: Postings, ranking: Ranking) -> None:
        self.postings, self._formula = Postings(*map(frozen, postings)), _FORMULAS[ranking]
        self.size = len(postings.bounds) - 1

    @classmethod
    def build(cls, rows: SparseRows, weights: Floats, ranking: Ranking) -> Self:
        """`weights` has the searched value of each pair, which may be 0."""
        (weights, sizes), order = prepared(_FORMULAS[ranking], rows.bounds, weights), rows.terms.argsort(kind="stable")
        ordered = rows.terms[order]
        is_first = np.ones(len(ordered), bool)
        is_first[1:] = ordered[1:] != ordered[:-1]
        columns = np.empty(len(order), np.int32)
        columns[order] = is_first.cumsum(dtype=np.int32) - 1
        starts = np.append(is_first.nonzero()[0], len(order))
        lists = Postings(ordered[is_first], starts, rows.owners[order], weights[order], rows.bounds, columns, sizes)
        return cls(lists, ranking)

    def rows_with(self, terms: Array, allowed: Allowed | None) -> Ints:
        """How many of the allowed rows have each term."""
        return count_rows_with(self.postings, NO_MASK if allowed is None else allowed.mask, terms)

    def nanoseconds(self, queries: TermQueries, k: int) -> float:
        """Of one query."""
        terms = len(queries.rows.terms) / (len(queries.rows.bounds) - 1 or 1)
        visits = min(terms * self.size * _USUAL_SHARE, len(self.postings.rows))
        passing = 0.3 if self._formula <= formulas.COSINE else 4
        return visits * _POSTING_NANOSECONDS + self.size * passing + (k + terms) * _NEIGHBOR_NANOSECONDS

    def _nearest(self, queries: TermQueries, k: int, allowed: Allowed | None) -> Found:
        scoring, rows = Scoring(self._formula, *queries.saturation, queries.sharing_only), queries.rows
        mask, scores = NO_MASK if allowed is None else allowed.mask, _scratch.of_length(self.size)
        return search_postings(scoring, self.postings, mask, rows.bounds, rows.terms, rows.values, scores, k)

    def search(self, queries: TermQueries, k: int, allowed: Allowed | None, threads: int | None = None) -> Steps[Hits]:
        """The k nearest allowed rows, with equal distances in row order."""
        plan, nearest = (
            Plan(INVERTED, self.nanoseconds(queries, k), exact=True),
            partial(self._nearest, k=k, allowed=allowed),
        )
        if len(queries) == 1:
            yield plan.nanoseconds
            return Hits(*nearest(queries), plan)
        numbers: Array = np.arange(len(queries))
        found = yield from in_steps(
            lambda run: nearest(queries[run[0] : run[-1] + 1]), numbers, plan.nanoseconds, threads
        )
        return Hits(*found, plan)

    def distances(self, queries: TermQueries) -> Floats:
        """From every query to every row: (queries, rows)."""
        distances = np.empty((len(queries), self.size))
        if distances.size:
            np.put_along_axis(distances, *self._nearest(queries, self.size, None), axis=1)
        return distances
