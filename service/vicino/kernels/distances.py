"""The metrics' formulas in float64: every distance that a user sees comes from `distance`."""

import math

import numba
import numpy as np

from vicino.arrays import Floats
from vicino.kernels.jit import QUERIES, VECTOR_TYPES, inlined, kernel
from vicino.kernels.simd import largest_gap, sum_of_gaps, sum_of_products, sum_of_squares
from vicino.metrics import (
    CHEBYSHEV,
    COSINE,
    DOT,
    EUCLIDEAN,
    HAMMING,
    HAVERSINE,
    JACCARD,
    MANHATTAN,
    METRICS,
    MINKOWSKI,
    Metric,
)

# Room for float64 rounding wherever a bound decides that a row need not be looked at.
SLACK = 1e-9
# Below this, a sum of squares or a product of two may have underflowed, so the values are scaled first.
_SMALLEST_SQUARES = 1e-140
_MAGNIFIER, _SHORTEST_VECTOR = 2.0**600, 1e-300
# One less a cosine has lost six of its sixteen digits here, and loses one more with each further power of ten.
_SMALLEST_PLAIN_COSINE = 1e-6
# Parallel vectors can differ by this much once scaled to unit length, and are still at distance 0.
_ROUNDING_OF_UNIT_VECTORS = 1e-30

METRIC = numba.typeof(METRICS["euclidean"])


@inlined
def _minkowski(p: float, queries: Floats, query: int, rows: Floats, row: int) -> float:
    # Dividing by the largest gap keeps a high power from overflowing.
    largest: float = largest_gap(queries, query, rows, row)
    if largest == 0:
        return 0.0
    total = 0.0
    for axis in range(rows.shape[1]):
        total += (abs(np.float64(queries[query, axis]) - rows[row, axis]) / largest) ** p
    return largest * math.pow(total, 1 / p)


@inlined
def _inverse_length(rows: Floats, row: int) -> float:
    """0 for a zero vector, and for one so short that the inverse would overflow."""
    squares: float = sum_of_products(rows, row, rows, row)
    if squares > _SMALLEST_SQUARES:
        return 1 / math.sqrt(squares)
    squares = 0.0
    for axis in range(rows.shape[1]):
        squares += (rows[row, axis] * _MAGNIFIER) ** 2
    return _MAGNIFIER / math.sqrt(squares) if squares > (_SHORTEST_VECTOR * _MAGNIFIER) ** 2 else 0.0


@inlined
def _cosine(queries: Floats, query: int, rows: Floats, row: int) -> float:
    own, other = sum_of_products(queries, query, queries, query), sum_of_products(rows, row, rows, row)
    if min(own, other) > _SMALLEST_SQUARES:
        result: float = 1 - sum_of_products(queries, query, rows, row) / math.sqrt(own * other)
        if result > _SMALLEST_PLAIN_COSINE:
            return min(result, 2.0)
    # Half the squared distance between the unit vectors is the same value, and keeps the digits of a tiny angle.
    own_factor, other_factor, squares = _inverse_length(queries, query), _inverse_length(rows, row), 0.0
    if own_factor == 0 or other_factor == 0:
        return 1.0
    for axis in range(rows.shape[1]):
        squares += (queries[query, axis] * own_factor - rows[row, axis] * other_factor) ** 2
    return min(squares / 2, 2.0) if squares > _ROUNDING_OF_UNIT_VECTORS else 0.0


@inlined
def _angle(queries: Floats, query: int, rows: Floats, row: int) -> float:
    """In radians. It comes from the chord to the row or to its antipode, since the shorter one keeps its digits."""
    own_factor, other_factor, to_row, to_antipode = (
        _inverse_length(queries, query),
        _inverse_length(rows, row),
        0.0,
        0.0,
    )
    for axis in range(rows.shape[1]):
        own, other = queries[query, axis] * own_factor, rows[row, axis] * other_factor
        to_row += (own - other) ** 2
        to_antipode += (own + other) ** 2
    angle = 2 * math.asin(math.sqrt(min(to_row, to_antipode)) / 2)
    return angle if to_row <= to_antipode else math.pi - angle


@inlined
def _hamming(queries: Floats, query: int, rows: Floats, row: int) -> float:
    differing = 0
    for axis in range(rows.shape[1]):
        differing += queries[query, axis] != rows[row, axis]
    return differing / int(rows.shape[1])


@inlined
def _jaccard(queries: Floats, query: int, rows: Floats, row: int) -> float:
    """Between the sets of the values that are not 0. Two empty sets are equal."""
    in_one = in_either = 0
    for axis in range(rows.shape[1]):
        own, other = queries[query, axis] != 0, rows[row, axis] != 0
        in_one += own ^ other
        in_either += own | other
    return in_one / max(in_either, 1)


@inlined
def _by_formula(formula: int, metric: Metric, queries: Floats, query: int, rows: Floats, row: int) -> float:
    """NaN for a formula that is not here, so that a half-added metric finds nothing instead of something wrong."""
    result = math.nan
    if formula in (EUCLIDEAN, MINKOWSKI):
        squares = sum_of_squares(queries, query, rows, row) if formula == EUCLIDEAN else 0.0
        # Minkowski's formula scales the gaps, so with p = 2 it also serves those whose squares would underflow.
        result = math.sqrt(squares) if squares > _SMALLEST_SQUARES else _minkowski(metric.p, queries, query, rows, row)
    elif formula == COSINE:
        result = _cosine(queries, query, rows, row)
    elif formula == DOT:
        result = 0.0 - sum_of_products(queries, query, rows, row)
    elif formula == MANHATTAN:
        result = sum_of_gaps(queries, query, rows, row)
    elif formula == CHEBYSHEV:
        result = largest_gap(queries, query, rows, row)
    elif formula == HAVERSINE:
        result = metric.sphere_radius * _angle(queries, query, rows, row)
    elif formula == HAMMING:
        result = _hamming(queries, query, rows, row)
    elif formula == JACCARD:
        result = _jaccard(queries, query, rows, row)
    return result


@inlined
def distance(metric: Metric, queries: Floats, query: int, rows: Floats, row: int) -> float:
    return _by_formula(metric.formula, metric, queries, query, rows, row)


@inlined
def norm_between(metric: Metric, pair: Floats) -> float:
    """The distance between the two rows of `pair`, which are in the metric's geometry."""
    return _by_formula(metric.norm, metric, pair, 0, pair, 1)


@inlined
def geometric_reach(metric: Metric, bound: float) -> float:
    """How far a row within distance `bound` can lie in the metric's geometry. A zero vector lies nearer than that."""
    if metric.formula == HAVERSINE:
        return 2 * math.sin(min(bound / metric.sphere_radius, math.pi) / 2) * (1 + SLACK) + SLACK * 1e-3
    return math.sqrt(2 * bound + SLACK * 1e-3) * (1 + SLACK) if metric.unit_length else bound * (1 + SLACK)


@inlined
def unit_factor(metric: Metric, rows: Floats, row: int) -> float:
    """What to multiply a row by to place it in the metric's geometry."""
    return _inverse_length(rows, row) if metric.unit_length else 1.0


@inlined
def placed(metric: Metric, value: float, factor: float) -> float:
    """One value in the metric's geometry. `factor` is its row's `unit_factor`."""
    return 1.0 if metric.formula == JACCARD and value != 0 else value * factor


@kernel(*[(METRIC, vectors) for vectors in VECTOR_TYPES])
def in_geometry(metric: Metric, vectors: Floats) -> Floats:
    """A float64 copy of the vectors, placed where the metric's norm applies."""
    points = np.empty(vectors.shape)
    for row in range(len(vectors)):
        factor = unit_factor(metric, vectors, row)
        for axis in range(vectors.shape[1]):
            points[row, axis] = placed(metric, vectors[row, axis], factor)
    return points


@kernel(*[(METRIC, QUERIES, vectors) for vectors in VECTOR_TYPES])
def pairwise(metric: Metric, queries: Floats, rows: Floats) -> Floats:
    """The distance from every query to every row: (queries, rows)."""
    result = np.empty((len(queries), len(rows)))
    for query in range(len(queries)):
        for row in range(len(rows)):
            result[query, row] = distance(metric, queries, query, rows, row)
    return result


@kernel((QUERIES,))
def unit_vectors(places: Floats) -> Floats:
    """(n, 2) latitudes and longitudes in degrees, as (n, 3) points on the unit sphere.

    A pole gets one vector whatever its longitude, and so do the longitudes 180 and -180.
    """
    vectors = np.empty((len(places), 3))
    for row in range(len(places)):
        latitude, longitude = places[row, 0], math.radians(180.0 if places[row, 1] == -180 else places[row, 1])
        from_axis = math.sin(math.radians(90 - abs(latitude)))
        vectors[row, 0], vectors[row, 1] = from_axis * math.cos(longitude), from_axis * math.sin(longitude)
        vectors[row, 2] = math.sin(math.radians(latitude))
    return vectors


@kernel((QUERIES, QUERIES))
def project(rows: Floats, axes: Floats) -> Floats:
    """`rows @ axes.T`, rounded alike for one row and for many, which BLAS does not promise."""
    result = np.empty((len(rows), len(axes)))
    for row in range(len(rows)):
        for axis in range(len(axes)):
            result[row, axis] = sum_of_products(rows, row, axes, axis)
    return result
