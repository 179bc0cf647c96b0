"""Applying a dataset's `projections`: extra columns, each a sum of curves over the features as they were written.

A curve is a weighted sum of hats, one for each of its values. A hat is 1 at its own value and falls to 0 at the values
beside it. So all the curves together are one matrix of hats times one matrix of positions, and `tune` finds positions
by a linear fit.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from vicino.arrays import Floats, Ints
from vicino.features.named import category_code
from vicino.features.times import CYCLE_SECONDS
from vicino.kernels.distances import project
from vicino.spec import Curve, Cycle, DatasetSettings


class Knots(NamedTuple):
    """Where one curve's hats peak: rising numbers, or a category's codes. A last NaN stands for a missing value."""

    column: int
    values: Floats
    is_category: bool = False
    cycle: Cycle | None = None

    @classmethod
    def of(cls, curve: Curve, settings: DatasetSettings) -> "Knots":
        column = settings.column_of(curve.feature, "projections")
        is_category = settings.type_of(column) == "category"
        values = [
            np.nan if value is None else category_code(value) if is_category else value  # type: ignore[arg-type]
            for value in curve.values
        ]
        return cls(column, np.array(values, np.float64), is_category, curve.cycle)

    def slopes(self) -> Floats:
        """(4, hats): where each hat starts, the length of its rise, where it ends, and the length of its fall."""
        if self.is_category:
            # Codes are whole numbers, so such a hat is 0 at every other code.
            return np.array([self.values - 1, np.ones_like(self.values), self.values + 1, np.ones_like(self.values)])
        peaks = self.values[~np.isnan(self.values)]
        slopes, gaps = np.ones((4, len(self.values))), np.diff(peaks)
        slopes[0], slopes[2] = -np.inf, np.inf
        # The outer hats stay at 1, so a curve is level beyond its ends.
        slopes[:2, 1 : len(peaks)], slopes[2:, : len(gaps)] = (peaks[:-1], gaps), (peaks[1:], gaps)
        return slopes


class Hats:
    """The hats of some curves, side by side. `curves` has the curve that each belongs to."""

    def __init__(self, knots: Sequence[Knots]) -> None:
        self.curves: Ints = np.repeat(np.arange(len(knots)), [len(each.values) for each in knots])
        self._columns = [each.column for each in knots]
        self._cycles = [(at, CYCLE_SECONDS[each.cycle]) for at, each in enumerate(knots) if each.cycle]
        self._start, self._rise, self._end, self._fall = np.hstack([each.slopes() for each in knots])
        self._of_missing = np.flatnonzero(np.isnan(np.concatenate([each.values for each in knots])))

    def __call__(self, raw: Floats) -> Floats:
        """(n, dim) to (n, hats)."""
        inputs = raw[:, self._columns].astype(np.float64)
        for at, period in self._cycles:
            inputs[:, at] = inputs[:, at] % period / period
        values = inputs.take(self.curves, axis=1)
        with np.errstate(over="ignore"):
            hats: Floats = np.minimum((values - self._start) / self._rise, (self._end - values) / self._fall)
        # `fmax` also turns the NaN of a missing value into 0.
        np.minimum(np.fmax(hats, 0, out=hats), 1, out=hats)
        hats[:, self._of_missing] = np.isnan(values[:, self._of_missing])
        return hats


class Projector:
    """Raw rows to the columns of all the projections. A feature whose weight is 0 takes no part."""

    def __init__(self, settings: DatasetSettings) -> None:
        projections = settings.projections or []
        ends = np.cumsum([projection.width for projection in projections])
        self.width = int(ends[-1])
        self._knots, blocks = [], []
        for projection, end in zip(projections, ends, strict=True):
            for curve in projection.curves:
                self._knots.append(knots := Knots.of(curve, settings))
                blocks.append(np.zeros((self.width, len(curve.values))))
                if not settings.feature_weights or settings.feature_weights[knots.column]:
                    blocks[-1][end - projection.width : end] = np.transpose(curve.positions)
        self._hats, self._positions = Hats(self._knots), np.hstack(blocks)
        self.hat_count = len(self._hats.curves)

    def __call__(self, raw: Floats) -> Floats:
        return project(np.ascontiguousarray(self._hats(raw)), self._positions)

    def shares(self, first: Floats, second: Floats) -> Floats:
        """(pairs, dim): each feature's part of the squared distance between raw rows, over these columns.

        Curves can cancel each other, so a column's distance is shared out by how far each feature alone would move it.
        """
        changes = self._hats(first) - self._hats(second)
        features = np.array([knots.column for knots in self._knots])[self._hats.curves]
        moves = np.zeros((*first.shape, self.width))
        for feature in np.unique(features):
            own = features == feature
            moves[:, feature] = changes[:, own] @ self._positions[:, own].T
        squares = np.square(moves)
        scales = np.square(moves.sum(axis=1)) / np.maximum(squares.sum(axis=1), np.finfo(np.float64).tiny)
        return np.asarray(np.einsum("pfc,pc->pf", squares, scales))
