"""Weighted votes and means over neighbours.

All queries' neighbours stand end to end, nearest first, and query i has those from `bounds[i]` up to `bounds[i + 1]`.
`depths` are rising values of k, and there is a result for each, from the query's first k neighbours.
"""

import math

import numpy as np
from numba import types

from vicino.arrays import Bools, Floats, Ints
from vicino.kernels.jit import kernel, reads

# Sums of the same weights in another order can differ by this much, and are still a tie.
TIE_ROUNDING = 1e-12
# Below this, 1 / distance times a target could overflow.
_AS_GOOD_AS_ZERO = 1e-200
_VALUES, _COUNTS = reads(types.float64), reads(types.int64)


@kernel((_VALUES, _COUNTS), brief=True)
def inverse_distances(distances: Floats, bounds: Ints) -> Floats:
    """Where a query has neighbours at distance 0, those take all the weight."""
    weights = np.empty(len(distances))
    for query in range(len(bounds) - 1):
        for at in range(bounds[query], bounds[query + 1]):
            touches = distances[bounds[query]] < _AS_GOOD_AS_ZERO
            weights[at] = distances[at] < _AS_GOOD_AS_ZERO if touches else 1 / distances[at]
    return weights


@kernel((_COUNTS, _VALUES, _COUNTS, types.int64, _COUNTS, types.boolean), brief=True)
def count_votes(
    classes: Ints, weights: Floats, bounds: Ints, class_count: int, depths: Ints, nearest_wins: bool
) -> tuple[Ints, Bools, Floats]:
    """The winners, (depths, queries), with -1 where nobody voted; and at the last depth, ties and shares.

    A class's share of the vote stands at the place of its nearest voter, and the other places hold 0.
    A tie goes to the lowest class, or with `nearest_wins` to the one with the nearest voter.
    """
    queries = len(bounds) - 1
    winners, tied, shares = np.full((len(depths), queries), -1), np.zeros(queries, np.bool_), np.zeros(len(classes))
    votes, nearest_voters = np.zeros(class_count), np.empty(class_count, np.int64)
    for query in range(queries):
        at, voted, total, most = bounds[query], 0, 0.0, 0.0
        for step, depth in enumerate(depths):
            while at < bounds[query + 1] and at - bounds[query] < depth:
                if weights[at] > 0:
                    if votes[classes[at]] == 0:
                        nearest_voters[voted] = at
                        voted += 1
                    votes[classes[at]] += weights[at]
                    total, most = total + weights[at], max(most, votes[classes[at]])
                at += 1
            leaders = 0
            for voter in nearest_voters[:voted]:
                if votes[classes[voter]] >= most * (1 - TIE_ROUNDING):
                    leaders += 1
                    if leaders == 1 or (not nearest_wins and classes[voter] < winners[step, query]):
                        winners[step, query] = classes[voter]
            tied[query] = leaders > 1
        for voter in nearest_voters[:voted]:
            shares[voter] = votes[classes[voter]] / total
            votes[classes[voter]] = 0
    return winners, tied, shares


@kernel((_VALUES, _VALUES, _COUNTS, _COUNTS), brief=True)
def weighted_means(targets: Floats, weights: Floats, bounds: Ints, depths: Ints) -> tuple[Floats, Floats]:
    """The means, (depths, queries), and the standard deviations at the last depth. NaN where there is no neighbour."""
    queries = len(bounds) - 1
    means, spreads = np.empty((len(depths), queries)), np.empty(queries)
    for query in range(queries):
        at, total, weighted = bounds[query], 0.0, 0.0
        for step, depth in enumerate(depths):
            while at < bounds[query + 1] and at - bounds[query] < depth:
                total, weighted = total + weights[at], weighted + weights[at] * targets[at]
                at += 1
            means[step, query] = weighted / total
        squares = 0.0
        for each in range(bounds[query], at):
            squares += weights[each] * (targets[each] - means[-1, query]) ** 2
        spreads[query] = math.sqrt(squares / total)
    return means, spreads
