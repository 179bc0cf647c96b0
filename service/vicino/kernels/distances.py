"""The six metrics in float64: every distance that a user sees comes from `distance`."""

import math
from typing import NamedTuple

import numpy as np
from numba import types

from vicino.arrays import Floats
from vicino.kernels.jit import QUERIES, VECTOR_TYPES, inlined, kernel
from vicino.kernels.simd import largest_gap, sum_of_gaps, sum_of_products, sum_of_squares

EUCLIDEAN, COSINE, DOT, MANHATTAN, CHEBYSHEV, MINKOWSKI = range(6)
_BY_NAME = {"euclidean": EUCLIDEAN, "cosine": COSINE, "dot": DOT, "manhattan": MANHATTAN, "chebyshev": CHEBYSHEV}
# Room for float64 rounding wherever a bound decides that a row need not be looked at.
SLACK = 1e-9


class Metric(NamedTuple):
    """A metric as kernels take it."""

    kind: int
    p: float

    @classmethod
    def named(cls, metric: str, p: float | None = None) -> "Metric":
        if p is None or metric != "minkowski":
            return cls(_BY_NAME[metric], 2.0)
        return cls({1.0: MANHATTAN, 2.0: EUCLIDEAN}.get(p, MINKOWSKI), float(p))


METRIC = types.NamedTuple([types.int64, types.float64], Metric)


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
def _cosine(queries: Floats, query: int, rows: Floats, row: int) -> float:
    own, other = sum_of_products(queries, query, queries, query), sum_of_products(rows, row, rows, row)
    if own == 0 or other == 0:
        return 1.0
    # One root of the product makes a vector's distance to itself exactly 0; two roots survive tiny vectors.
    lengths = math.sqrt(own * other) if own * other > 1e-300 else math.sqrt(own) * math.sqrt(other)
    cosine: float = sum_of_products(queries, query, rows, row) / lengths
    return min(max(1 - cosine, 0.0), 2.0)


@inlined
def distance(metric: Metric, queries: Floats, query: int, rows: Floats, row: int) -> float:
    result: float
    if metric.kind == EUCLIDEAN:
        result = math.sqrt(sum_of_squares(queries, query, rows, row))
    elif metric.kind == COSINE:
        result = _cosine(queries, query, rows, row)
    elif metric.kind == DOT:
        result = 0.0 - sum_of_products(queries, query, rows, row)
    elif metric.kind == MANHATTAN:
        result = sum_of_gaps(queries, query, rows, row)
    elif metric.kind == CHEBYSHEV:
        result = largest_gap(queries, query, rows, row)
    else:
        result = _minkowski(metric.p, queries, query, rows, row)
    return result


@inlined
def geometry(metric: Metric) -> Metric:
    """The norm in which bounds hold: cosine is Euclidean between unit vectors."""
    return Metric(EUCLIDEAN, 2.0) if metric.kind in (COSINE, DOT) else Metric(metric.kind, metric.p)


@inlined
def geometric_reach(metric: Metric, bound: float) -> float:
    """How far a row within distance `bound` can lie in the metric's geometry. A zero vector lies nearer than that."""
    return math.sqrt(2 * bound + SLACK * 1e-3) * (1 + SLACK) if metric.kind == COSINE else bound * (1 + SLACK)


@inlined
def unit_factor(metric: Metric, rows: Floats, row: int) -> float:
    """What to multiply a row by to place it in the metric's geometry."""
    squared = sum_of_products(rows, row, rows, row) if metric.kind == COSINE else 1.0
    return 1 / math.sqrt(squared) if squared > 0 else 0.0


@kernel(*[(METRIC, QUERIES, vectors) for vectors in VECTOR_TYPES])
def pairwise(metric: Metric, queries: Floats, rows: Floats) -> Floats:
    """The distance from every query to every row: (queries, rows)."""
    result = np.empty((len(queries), len(rows)))
    for query in range(len(queries)):
        for row in range(len(rows)):
            result[query, row] = distance(metric, queries, query, rows, row)
    return result


@kernel((QUERIES, QUERIES))
def project(rows: Floats, axes: Floats) -> Floats:
    """`rows @ axes.T`, rounded alike for one row and for many, which BLAS does not promise."""
    result = np.empty((len(rows), len(axes)))
    for row in range(len(rows)):
        for axis in range(len(axes)):
            result[row, axis] = sum_of_products(rows, row, axes, axis)
    return result
