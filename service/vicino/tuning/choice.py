"""Choosing k and the weighting for a space, and the losses by which spaces are compared."""

from typing import Any, NamedTuple

import numpy as np

from vicino.arrays import Array, Floats, Ints
from vicino.evaluation.scores import Scorer
from vicino.spec import Defaults, Weights
from vicino.tuning.examples import Examples, Nearest

KS = (1, 3, 5, 7, 11, 15, 21, 31, 50, 75, 100)
_WEIGHTINGS: tuple[Weights, ...] = ("uniform", "distance", "gaussian")
# Losses within this share of each other count as equal, and then the cheaper or simpler choice wins.
AS_GOOD = 0.002


class Choice(NamedTuple):
    """`changes` are to the dataset's settings, with `defaults` among them."""

    loss: float
    changes: dict[str, Any]


def point_losses(scorer: Scorer, truth: Array, forecast: Floats) -> Floats:
    """A loss for each point that moves smoothly with the forecast. For classes it is Brier's."""
    if scorer.classes:
        return np.asarray(np.square(forecast).sum(axis=1) - 2 * forecast[np.arange(len(truth)), truth] + 1)
    return np.asarray(np.abs(forecast - truth) ** (1 if scorer.scoring == "mae" else 2))


def score_of(scorer: Scorer, truth: Array, forecast: Floats) -> float:
    return scorer(truth, forecast.argmax(axis=1) if scorer.classes and not scorer.takes_probabilities else forecast)


def _loss(scorer: Scorer, truth: Array, forecast: Floats) -> float:
    # Accuracy moves in steps, and picks a lucky k far more often than Brier's loss does.
    if not scorer.classes or scorer.scoring == "accuracy":
        return float(point_losses(scorer, truth, forecast).mean())
    score = score_of(scorer, truth, forecast)
    return score if scorer.sign < 0 else 1 - score


def choose(
    examples: Examples, anchors: Ints, nearest: Nearest, scorer: Scorer, changes: dict[str, Any], may_weight: bool
) -> Choice:
    """The smallest k that is as good as any, for the space that `changes` make and `nearest` was found in."""
    options = [
        Defaults(k=k, weights=weighting)
        for k in KS
        if k <= nearest.rows.shape[1]
        for weighting in _WEIGHTINGS[: None if may_weight else 1]
    ]
    losses = np.array([_loss(scorer, examples.truth[anchors], examples.forecast(nearest, each)) for each in options])
    at = int((losses <= losses.min() + AS_GOOD * abs(losses.min())).argmax())
    return Choice(float(losses[at]), changes | {"defaults": options[at].model_dump()})
