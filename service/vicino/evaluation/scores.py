"""Scores of predictions, as scikit-learn defines them. A class is its position among the sorted labels."""

import math
from typing import NamedTuple

import numpy as np

from vicino.arrays import Array, Floats, Ints
from vicino.messages.quality import Scoring, Task

_EPSILON = float(np.finfo(np.float64).eps)
SCORINGS: dict[Task, tuple[Scoring, ...]] = {
    "classify": ("accuracy", "balanced_accuracy", "f1", "roc_auc", "log_loss"),
    "regress": ("r2", "mae", "rmse"),
}


class PerClass(NamedTuple):
    """A figure that would divide by zero is 0."""

    precision: Floats
    recall: Floats
    f1: Floats
    support: Ints
    answered: Ints

    @classmethod
    def of(cls, truth: Ints, predicted: Ints, classes: int) -> "PerClass":
        right, support, answered = (
            np.bincount(codes, minlength=classes) for codes in (truth[truth == predicted], truth, predicted)
        )
        f1 = 2 * right / np.maximum(support + answered, 1)
        return cls(right / np.maximum(answered, 1), right / np.maximum(support, 1), f1, support, answered)


def _roc_auc(truth: Ints, probabilities: Floats) -> float:
    """The mean, over the classes that occur, of how often one's own points get a higher probability than the rest."""
    present, areas = np.unique(truth), []
    for code in present[1:] if probabilities.shape[1] == 2 else present if len(present) > 1 else ():
        own, others = probabilities[truth == code, code], np.sort(probabilities[truth != code, code])
        # A tie counts half.
        below = others.searchsorted(own, "left") + others.searchsorted(own, "right")
        areas.append(below.mean() / (2 * len(others)))
    return float(np.mean(areas)) if areas else 0.5


class Scorer(NamedTuple):
    scoring: Scoring
    classes: int = 0
    positive: int | None = None

    @property
    def sign(self) -> int:
        """1 where a higher score is better, and -1 where a lower one is."""
        return -1 if self.scoring in ("log_loss", "mae", "rmse") else 1

    @property
    def takes_probabilities(self) -> bool:
        """Whether a prediction is a row with each class's probability, and not one class."""
        return self.scoring in ("roc_auc", "log_loss")

    def __call__(self, truth: Array, predicted: Array) -> float:
        if self.scoring == "accuracy":
            return np.count_nonzero(truth == predicted) / len(truth)
        if self.scoring == "log_loss":
            return -float(np.log(predicted[np.arange(len(truth)), truth].clip(_EPSILON, 1 - _EPSILON)).mean())
        if self.scoring == "roc_auc":
            return _roc_auc(truth, predicted)
        if self.scoring in SCORINGS["regress"]:
            return self._of_values(truth, predicted)
        each = PerClass.of(truth, predicted, self.classes)
        if self.scoring == "balanced_accuracy":
            return float(each.recall[each.support > 0].mean())
        return float(each.f1[each.support + each.answered > 0 if self.positive is None else self.positive].mean())

    def _of_values(self, truth: Floats, predicted: Floats) -> float:
        if self.scoring == "mae":
            return float(np.abs(truth - predicted).mean())
        error = float(np.square(truth - predicted).mean())
        if self.scoring == "rmse":
            return math.sqrt(error)
        spread = float(truth.var())
        # The floor keeps the spread of such scores finite, for targets that barely vary.
        return max(1 - error / spread, -1e100) if spread else float(error == 0)
