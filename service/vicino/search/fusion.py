"""Reciprocal rank fusion: one ranking from a query's dense and sparse ones."""

from dataclasses import dataclass

import numpy as np

from vicino.arrays import Floats
from vicino.indexes.inverted import TermQueries
from vicino.indexes.runner import Hits
from vicino.messages.queries import Fusion

RANK_NANOSECONDS = 150


@dataclass(frozen=True, slots=True)
class HybridQueries:
    vectors: Floats
    terms: TermQueries
    fusion: Fusion

    def __len__(self) -> int:
        return len(self.vectors)

    def __getitem__(self, run: slice) -> "HybridQueries":
        return HybridQueries(self.vectors[run], self.terms[run], self.fusion)


def fused(dense: Hits, sparse: Hits, fusion: Fusion, k: int) -> Hits:
    """A row scores weight / (constant + rank) in each ranking that has it. Its distance is the negated sum."""
    rows = np.hstack([dense.rows, sparse.rows])
    shares = [
        weight / (fusion.constant + np.arange(1, hits.rows.shape[1] + 1))
        for weight, hits in ((fusion.dense, dense), (fusion.sparse, sparse))
    ]
    order = rows.argsort(axis=1, kind="stable")
    rows, distances = np.take_along_axis(rows, order, axis=1), -np.concatenate(shares)[order]
    # A row that is in both rankings now stands twice in a row, and its first place takes both shares.
    again = rows[:, 1:] == rows[:, :-1]
    distances[:, :-1] += np.where(again, distances[:, 1:], 0)
    rows[:, 1:][again] = -1
    distances[rows < 0] = np.inf
    best = distances.argsort(axis=1, kind="stable")[:, : min(k, dense.rows.shape[1])]
    # The calibration speaks for the dense ranking alone.
    plan = dense.plan._replace(expected_recall=None)
    return Hits(np.take_along_axis(rows, best, axis=1), np.take_along_axis(distances, best, axis=1), plan)
