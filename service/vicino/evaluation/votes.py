"""Predictions for many queries and many values of k, from one search at the largest.

They follow the query routes' rules: neighbours at distance 0 take all the weight, and the smallest label wins a tie.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from vicino.arrays import Array, Floats, Ints
from vicino.spec import Weights

# Below this, 1 / distance times a target could overflow.
_AS_GOOD_AS_ZERO = 1e-200
# Sums of the same weights in another order can differ by this much, and are still a tie.
_ROUNDING = 1e-12


def weights_of(distances: Floats, weighting: Weights) -> Floats:
    if weighting == "uniform":
        return np.ones_like(distances)
    touching = distances < _AS_GOOD_AS_ZERO
    return np.where(touching[:, :1], touching, 1 / np.maximum(distances, _AS_GOOD_AS_ZERO))


def winners(labels: Ints, weights: Floats, ks: Sequence[int], classes: int) -> Iterator[Array]:
    """Each query's class at each of the rising `ks`. `labels` and `weights` are (queries, largest k)."""
    # Classes run down the first axis, where NumPy's reductions are quickest.
    cells = labels.astype(np.intp) * len(labels) + np.arange(len(labels))[:, None]
    votes, counted = np.zeros((classes, len(labels))), 0
    for k in ks:
        more = np.bincount(cells[:, counted:k].ravel(), weights[:, counted:k].ravel(), votes.size)
        votes += more.reshape(votes.shape)
        counted = k
        yield (votes >= votes.max(axis=0) * (1 - _ROUNDING)).argmax(axis=0)


def means(targets: Floats, weights: Floats, ks: Sequence[int]) -> Iterator[Array]:
    sums, totals = (targets * weights).cumsum(axis=1), weights.cumsum(axis=1)
    return (sums[:, k - 1] / totals[:, k - 1] for k in ks)
