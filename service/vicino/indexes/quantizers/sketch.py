"""Finding the narrowest sketch that still ranks a dataset's neighbours, if there is one."""

from typing import NamedTuple

import numpy as np

from vicino.arrays import Array, Floats, Ints, frozen, row_slices
from vicino.features.pca import principal_components
from vicino.indexes.quantizers.sq8 import make_codes, sample_of
from vicino.indexes.threads import on_all_cores
from vicino.kernels.sketches import AXIS_ZERO, Sketch
from vicino.kernels.sq8 import Codes
from vicino.metrics import METRICS

_NO_MATRIX, _NO_VALUES = frozen(np.empty((0, 0), np.uint8)), frozen(np.empty(0))
NO_SKETCH = Sketch(_NO_MATRIX, _NO_MATRIX, _NO_VALUES, _NO_VALUES)

_WIDTHS = (64, 128, 192, 256, 384, 512)
_MIN_ROWS, _AXES_SAMPLE, _TRIAL_ROWS, _TRIAL_QUERIES = 5_000, 3_000, 20_000, 200
# A width will do when the 20 nearest by sketch hold this share of the true 10.
_TRIAL_K, _SHORTLIST, _ENOUGH = 10, 20, 0.97
# What a sketch leaves out of a row adds to its distance from any query, though less than in full for near ones.
# The last column holds this share of that remainder's length, and is 0 for a query.
_REMAINDER_SHARE = 0.7


class Projection(NamedTuple):
    """Axes rounded to bytes: axis j is `steps[j] * whole[j]`."""

    mean: Floats
    whole: Floats
    steps: Floats

    def leading(self, count: int) -> "Projection":
        return Projection(self.mean, self.whole[:count], self.steps[:count])

    def as_bytes(self, height: int, width: int) -> Array:
        """The `axes` of a `Sketch`, padded with zeros to this shape."""
        axes = np.full((height, width), AXIS_ZERO, np.uint8)
        axes[: len(self.whole), : self.whole.shape[1]] = self.whole + AXIS_ZERO
        return frozen(axes)

    def __call__(self, points: Floats) -> Floats:
        """The components, and then the remainder's column."""
        axes = (self.whole * self.steps[:, None]).astype(np.float32)
        sketched = np.empty((len(points), len(axes) + 1), np.float32)

        def project(rows: slice) -> None:
            centered = points[rows] - self.mean
            sketched[rows, :-1] = components = centered @ axes.T
            sketched[rows, -1] = _remainders(_squares(centered), components)

        on_all_cores(project, row_slices(len(points), points.shape[1]))
        return sketched


def _squares(points: Floats) -> Floats:
    return np.asarray(np.einsum("ij,ij->i", points, points))


def _remainders(squares: Floats, components: Floats) -> Floats:
    return _REMAINDER_SHARE * np.sqrt(np.maximum(squares - _squares(components), 0))


def leading_axes(points: Floats, count: int) -> Projection:
    sample = sample_of(points, _AXES_SAMPLE)
    mean, axes, _ = principal_components(sample.__getitem__, sample.shape, count)
    steps = np.abs(axes).max(axis=1) / (AXIS_ZERO - 1)
    return Projection(mean.astype(np.float32), np.rint(axes / steps[:, None]), steps)


def _nearest(queries: Floats, points: Floats, squares: Floats, count: int) -> Ints:
    def shortlists(run: slice) -> Ints:
        scores = -2 * queries[run] @ points.T
        scores += squares
        return np.argpartition(scores, count, axis=1)[:, :count].copy()

    return np.concatenate(on_all_cores(shortlists, row_slices(len(queries), len(points))))


def choose_projection(points: Floats) -> Projection | None:
    """`points` is float32, centred and of moderate size."""
    widths = [width for width in _WIDTHS if 2 * width <= points.shape[1]]
    if len(points) < _MIN_ROWS or not widths:
        return None
    projection = leading_axes(points, widths[-1])
    trial = sample_of(points, _TRIAL_ROWS)
    asking = np.arange(len(trial)) % (len(trial) // _TRIAL_QUERIES) == 0
    components, trial = projection(trial)[:, :-1], trial - projection.mean
    squares = _squares(trial)
    # A query may not find itself.
    barred = np.where(asking, np.float32(np.inf), np.float32(0))
    truth = _nearest(trial[asking], trial, squares + barred, _TRIAL_K)
    for width in widths:
        kept = components[:, : width - 1]
        shortlists = _nearest(kept[asking], kept, _squares(kept) + _remainders(squares, kept) ** 2 + barred, _SHORTLIST)
        if (truth[:, :, None] == shortlists[:, None, :]).any(axis=2).mean() >= _ENOUGH:
            return projection.leading(width - 1)
    return None


def make_sketch(projection: Projection, sketched: Floats, codes: Codes, center: Floats, scale: float) -> Sketch:
    """`sketched` is the projection of the points `(vector - center) * scale`, and `codes` are those vectors' own."""
    short = make_codes(sketched, METRICS["euclidean"])
    axes = projection.as_bytes(sketched.shape[1], codes.rows.shape[1])
    at_code_zero = projection.steps * (projection.whole @ ((codes.low - center) * scale - projection.mean))
    scales = np.append(projection.steps * codes.step * scale, 0) / short.step
    offsets = (np.append(at_code_zero, 0) - short.low) / short.step
    return Sketch(short.rows, axes, frozen(scales), frozen(offsets))
