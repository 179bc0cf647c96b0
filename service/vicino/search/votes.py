"""From neighbours to a prediction. The query routes, evaluation and the estimators all predict through this."""

from typing import NamedTuple

import numpy as np

from vicino.arrays import Bools, Floats, Ints
from vicino.kernels.votes import count_votes, inverse_distances, weighted_means
from vicino.spec import Weights

_ALL = np.array([np.iinfo(np.int64).max])


def _gaussian(distances: Floats, bounds: Ints) -> Floats:
    """exp(-distance²), divided by the nearest neighbour's, so that a far query's weights do not all round to 0."""
    squares = np.square(distances)
    return np.asarray(np.exp(squares[bounds[:-1].repeat(np.diff(bounds))] - squares))


class Vote(NamedTuple):
    """See `kernels.votes.count_votes`."""

    winners: Ints
    tied: Bools
    shares: Floats


class Voters(NamedTuple):
    """Every query's neighbours end to end, nearest first: query i has those from `bounds[i]` up to `bounds[i + 1]`.

    A result has a row for each of the rising `ks`, and by default one row, from all the neighbours.
    """

    weights: Floats
    bounds: Ints

    @classmethod
    def weighted(cls, distances: Floats, bounds: Ints, weighting: Weights) -> "Voters":
        if weighting == "uniform":
            return cls(np.ones(len(distances)), bounds)
        return cls((inverse_distances if weighting == "distance" else _gaussian)(distances, bounds), bounds)

    def vote(self, classes: Ints, class_count: int, ks: Ints = _ALL, nearest_wins: bool = False) -> Vote:
        """`classes` has each neighbour's, as a position among the sorted labels."""
        return Vote(*count_votes(classes, self.weights, self.bounds, class_count, ks, nearest_wins))

    def probabilities(self, classes: Ints, class_count: int, k: int = _ALL[0]) -> Floats:
        """(queries, class_count): each class's share of the vote of the first k neighbours."""
        queries = len(self.bounds) - 1
        query = np.arange(queries).repeat(np.diff(self.bounds))
        weights = self.weights * (np.arange(len(query)) - self.bounds[query] < k)
        votes = np.bincount(query * class_count + classes, weights, queries * class_count).reshape(-1, class_count)
        return np.asarray(votes / np.maximum(votes.sum(axis=1, keepdims=True), np.finfo(np.float64).tiny))

    def means(self, targets: Floats, ks: Ints = _ALL) -> tuple[Floats, Floats]:
        """The means, and each query's standard deviation at the largest k."""
        return weighted_means(targets, self.weights, self.bounds, ks)


def even_bounds(queries: int, k: int) -> Ints:
    """The bounds of queries that have k neighbours each."""
    return np.arange(0, queries * k + 1, k) if k else np.zeros(queries + 1, np.int64)
