"""From neighbours to a prediction. The query routes, evaluation and the estimators all predict through this."""

from typing import NamedTuple

import numpy as np

from vicino.arrays import Bools, Floats, Ints
from vicino.kernels.votes import count_votes, inverse_distances, weighted_means
from vicino.spec import Weights

_ALL = np.array([np.iinfo(np.int64).max])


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
        return cls(np.ones(len(distances)) if weighting == "uniform" else inverse_distances(distances, bounds), bounds)

    def vote(self, classes: Ints, class_count: int, ks: Ints = _ALL, nearest_wins: bool = False) -> Vote:
        """`classes` has each neighbour's, as a position among the sorted labels."""
        return Vote(*count_votes(classes, self.weights, self.bounds, class_count, ks, nearest_wins))

    def means(self, targets: Floats, ks: Ints = _ALL) -> tuple[Floats, Floats]:
        """The means, and each query's standard deviation at the largest k."""
        return weighted_means(targets, self.weights, self.bounds, ks)


def even_bounds(queries: int, k: int) -> Ints:
    """The bounds of queries that have k neighbours each."""
    return np.arange(0, queries * k + 1, k) if k else np.zeros(queries + 1, np.int64)
