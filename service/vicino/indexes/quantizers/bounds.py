"""Choosing the short codes by which a scan rules out most rows, if there are any that pay."""

import numpy as np

from vicino.arrays import Floats, aligned_empty, frozen, row_slices
from vicino.indexes.quantizers.sketch import NO_SKETCH, Projection, leading_axes
from vicino.indexes.quantizers.sq8 import sample_of
from vicino.indexes.threads import on_all_cores, single_threaded_blas
from vicino.kernels.bounds import Bounds, shorten_rows
from vicino.kernels.simd import CODE_LANES
from vicino.kernels.sketches import Sketch
from vicino.kernels.sq8 import TOP_CODE, Codes
from vicino.metrics import Metric

NO_BOUNDS = Bounds(NO_SKETCH, 1.0, 0.0, 0.0, 0.0)

# With fewer rows, finding the axes takes longer than many scans do.
_MIN_ROWS, _MIN_ROWS_A_COLUMN = 12_000, 12
# Beyond this many columns, the sums of the projection could overflow 32 bits.
_MOST_COLUMNS, _WIDEST = 16_384, 512
_TRIAL_ROWS, _TRIAL_QUERIES, _TRIAL_RANKS, _USUAL_K = 4_096, 64, (1, 2, 4, 8, 16, 32, 64, 128), 10
# A byte spans this many standard deviations of the first component. More would round coarsely, and fewer clip much.
_SPREAD = 4.0
# In columns of a sieve: the cost of sieving a row beyond its columns, and of a second look at its whole code.
_A_ROW, _A_LOOK, _A_LOOK_PER_COLUMN = 12, 800, 3.0
# Queries unlike the rows pass more of them, so bounds are used only where they are expected to save this much.
_LEAST_SAVING = 0.2
# Second looks may cost this share of a scan without bounds, before the scan goes on without them.
_MOST_WASTED = 0.5


def _look_cost(dim: int) -> float:
    """Of a second look at one row, in rows of a scan without bounds."""
    return (_A_LOOK + _A_LOOK_PER_COLUMN * dim) / (dim + _A_ROW)


def _squared_distances(queries: Floats, points: Floats) -> Floats:
    squares = np.einsum("ij,ij->i", queries, queries)[:, None] + np.einsum("ij,ij->i", points, points)
    return np.asarray(np.maximum(squares - 2 * queries @ points.T, 0))


def _step_of(components: Floats) -> float:
    return float(components[:, 0].std()) * _SPREAD / TOP_CODE or 1.0


def _relative_costs(centered: Floats, components: Floats, code_error: float) -> Floats:
    """(width, rank): the cost of finding so many of these rows with bounds of each width, beside that without."""
    dim, step, asking = centered.shape[1], _step_of(components), slice(None, None, len(centered) // _TRIAL_QUERIES)
    # Rank 0 is the query itself.
    reaches = np.sqrt(np.sort(_squared_distances(centered[asking], centered))[:, _TRIAL_RANKS]) + 2 * code_error
    costs, squares = [], np.zeros((len(reaches), len(centered)), np.float32)
    for width in range(CODE_LANES, components.shape[1] + 1, CODE_LANES):
        more = components[:, width - CODE_LANES : width]
        squares += _squared_distances(more[asking], more)
        # Rounding moves each of two short codes by a little more than sqrt(width / 12) steps.
        limits = (reaches + 0.62 * np.sqrt(width) * step) ** 2
        passing = np.array([np.mean(squares <= limit[:, None]) for limit in limits.T])
        costs.append((width + _A_ROW) / (dim + _A_ROW) + passing * _look_cost(dim))
    return np.array(costs)


def bounds_along(projection: Projection, step: float, codes: Codes, deepest: float = 1.0) -> Bounds:
    """Any axes give true bounds, and the leading components give tight ones. `step` is that of the short codes."""
    axes = projection.whole * projection.steps[:, None] / step
    rows = aligned_empty((len(codes.rows), len(axes)), np.uint8)
    scales, offsets = projection.steps / step, TOP_CODE / 2 - axes @ projection.mean
    sketch = Sketch(frozen(rows), projection.as_bytes(len(axes), codes.rows.shape[1]), frozen(scales), frozen(offsets))
    runs = row_slices(len(rows), codes.rows.shape[1])
    error = max(on_all_cores(lambda run: shorten_rows(sketch, codes.rows[run], rows[run]), runs))
    stretch = float(np.linalg.norm(axes, 2)) * (1 + 1e-9)
    return Bounds(sketch, stretch, error, deepest, _MOST_WASTED / _look_cost(len(codes.low)))


@single_threaded_blas
def make_bounds(codes: Codes, metric: Metric) -> Bounds:
    count, dim = len(codes.rows), len(codes.low)
    widest = min(dim // 2, _WIDEST) // CODE_LANES * CODE_LANES
    if not metric.is_euclidean or not widest or dim > _MOST_COLUMNS or count < max(_MIN_ROWS, _MIN_ROWS_A_COLUMN * dim):
        return NO_BOUNDS
    trial = sample_of(codes.rows, _TRIAL_ROWS)[:, :dim].astype(np.float32)
    projection = leading_axes(trial, widest)
    components = projection(trial)[:, :-1]
    costs = _relative_costs(trial - projection.mean, components, float(np.median(codes.errors)))
    # The column of the rank that a usual query seeks. Costs rise with the rank, so the ranks that pay come first.
    usual = np.searchsorted(_TRIAL_RANKS, share_sought(_USUAL_K, count) * _TRIAL_ROWS)
    best = int(costs[:, usual].argmin())
    paying = np.array(_TRIAL_RANKS)[costs[best] <= 1 - _LEAST_SAVING]
    if len(paying) <= usual:
        return NO_BOUNDS
    narrowed = projection.leading((best + 1) * CODE_LANES)
    return bounds_along(narrowed, _step_of(components), codes, int(paying[-1]) / _TRIAL_ROWS)


def share_sought(k: int, rows: int) -> float:
    """On average a scan has seen half of its rows, and looks for any that would be among the nearest k of those."""
    return 2 * k / rows
