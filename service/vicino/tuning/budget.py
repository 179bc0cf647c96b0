"""How much of a dataset a tuning can afford in its time, and how much of that time is gone."""

import time

from vicino.steps import Checkpoint

# Measured on one core of a 2.6 GHz Xeon, with room for a busy machine.
_VALUES_A_SECOND, _POINTS_A_SECOND, _ANCHORS_A_SECOND, _PRODUCTS_A_SECOND = 1_500_000, 8_000, 400, 5e9
_MOST_VALUES, _MOST_POINTS, _MOST_ANCHORS = 25_000_000, 100_000, 2_000
_FEWEST_POINTS, _FEWEST_ANCHORS = 300, 200
# Choosing k and scoring take about as long as the learning.
_LEARNING_SHARE, _SCORING_SHARE = 0.45, 0.25


class Budget:
    """The sizes follow from the seconds alone, so a tuning that ends in time gives the same result on any machine."""

    def __init__(self, seconds: float, checkpoint: Checkpoint) -> None:
        self.seconds, self.checkpoint, self._started = seconds, checkpoint, time.monotonic()
        self.anchors = int(min(max(seconds * _ANCHORS_A_SECOND, _FEWEST_ANCHORS), _MOST_ANCHORS))
        self.products = seconds * _PRODUCTS_A_SECOND
        self.was_cut_short = False

    def points(self, values_each: int) -> int:
        by_values = min(self.seconds * _VALUES_A_SECOND, _MOST_VALUES) / values_each
        return int(max(min(by_values, self.seconds * _POINTS_A_SECOND, _MOST_POINTS), _FEWEST_POINTS))

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._started

    def learning_must_end(self) -> bool:
        self.checkpoint()
        self.was_cut_short = self.elapsed > _LEARNING_SHARE * self.seconds
        return self.was_cut_short

    def points_to_score(self) -> int:
        """Fewer than `anchors` when a slow or busy machine has left less than the scoring's share of the time."""
        left = max(self.seconds - self.elapsed, 0) / self.seconds / _SCORING_SHARE
        return max(int(self.anchors * min(left, 1)), _FEWEST_ANCHORS)
