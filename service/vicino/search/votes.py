"""How much each neighbour counts in a prediction."""

from vicino.errors import InvalidError
from vicino.messages.queries import RegressOptions
from vicino.snapshot.budget import Budget
from vicino.snapshot.snapshot import Snapshot
from vicino.spec import Weights

# Below this, 1 / distance times a target could overflow.
_AS_GOOD_AS_ZERO = 1e-200


def weighting_for(snapshot: Snapshot, options: RegressOptions, budget: Budget) -> Weights:
    weighting = options.weights or snapshot.settings.defaults.weights
    if weighting == "distance" and not snapshot.searched(budget).space.metric.is_distance:
        if options.weights is None:
            # The default belongs to new settings whose build has yet to replace dot.
            return "uniform"
        raise InvalidError("weights: dot is not a distance, so it cannot weight the neighbours; use uniform")
    return weighting


def weights_of(distances: list[float], weighting: Weights) -> list[float]:
    """`distances` is ascending and not empty. Neighbours at distance 0 take all the weight."""
    if weighting == "uniform":
        return [1.0] * len(distances)
    if distances[0] < _AS_GOOD_AS_ZERO:
        return [float(distance < _AS_GOOD_AS_ZERO) for distance in distances]
    return [1 / distance for distance in distances]
