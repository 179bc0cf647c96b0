"""Scores of predictions, as scikit-learn defines them. A class is its position among the sorted labels."""

import math
from typing import NamedTuple

import numpy as np

from vicino.arrays import Array, Floats, Ints
from vicino.messages.quality import Scoring, Task

SCORINGS: dict[Task, tuple[Scoring, ...]] = {
    "classify": ("accuracy", "balanced_accuracy", "f1"),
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


class Scorer(NamedTuple):
    scoring: Scoring
    classes: int = 0
    positive: int | None = None

    @property
    def sign(self) -> int:
        """1 where a higher score is better, and -1 where a lower one is."""
        return -1 if self.scoring in ("mae", "rmse") else 1

    def __call__(self, truth: Array, predicted: Array) -> float:
        if self.scoring == "accuracy":
            return np.count_nonzero(truth == predicted) / len(truth)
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
