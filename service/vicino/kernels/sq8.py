"""8-bit codes: a vector is about `low + step * code`, and each row knows by how much it is off."""

import math
from typing import NamedTuple

import numpy as np
from numba import types

from vicino.arrays import Array, Floats
from vicino.kernels.distances import METRIC, SLACK, geometric_reach, norm_between, unit_factor
from vicino.kernels.jit import VECTOR_TYPES, inlined, kernel, reads, writes
from vicino.kernels.simd import code_gaps, code_largest_gap, code_products, code_squares, sum_of_products
from vicino.metrics import EUCLIDEAN, GAPS, LARGEST_GAP, PRODUCTS, SQUARES, Metric

TOP_CODE = 255
_LARGEST_SUM = 2**31 - 1
# The columns of a query's `terms`. ERROR bounds what coding the query changed; dot alone uses the others.
ERROR, OFFSET, UNIT, LENGTH = range(4)
TERMS = 4


class Codes(NamedTuple):
    """`rows` is (n, dim padded to the lanes), or empty for no codes. `errors` is in steps, in the metric's geometry."""

    rows: Array
    errors: Floats
    low: Floats
    step: float


CODES = types.NamedTuple([reads(types.uint8, 2), reads(types.float32), reads(types.float64), types.float64], Codes)


@inlined
def _round_row(
    metric: Metric, low: Floats, step: float, reach: int, rows: Floats, row: int, out: Array, work: Floats
) -> float:
    """Code a row into `out[row]`, up to `reach` beyond the range of a byte, and return the error in steps."""
    factor, per_step = unit_factor(metric, rows, row), 1 / step
    for axis in range(rows.shape[1]):
        exact = (rows[row, axis] * factor - low[axis]) * per_step
        rounded = np.rint(min(max(exact, -reach), TOP_CODE + reach))
        work[0, axis], work[1, axis] = exact, rounded
        out[row, axis] = np.int32(rounded)
    return norm_between(metric, work)


@kernel(
    *[
        (METRIC, reads(types.float64), types.float64, vectors, writes(types.uint8, 2), writes(types.float32))
        for vectors in VECTOR_TYPES
    ]
)
def encode_rows(metric: Metric, low: Floats, step: float, vectors: Floats, out: Array, errors: Floats) -> None:
    work = np.empty((2, vectors.shape[1]))
    for row in range(len(vectors)):
        # Rounded up, since a float32 just under the true error would not be a bound.
        errors[row] = _round_row(metric, low, step, 0, vectors, row, out, work) * (1 + 1e-6)
        for axis in range(vectors.shape[1], out.shape[1]):
            out[row, axis] = 0


@inlined
def _encode_direction(codes: Codes, queries: Floats, query: int, out: Array, terms: Floats) -> None:
    """For dot: the distance to a row is about OFFSET + UNIT * its code score."""
    dim, largest = queries.shape[1], 0.0
    for axis in range(dim):
        largest = max(largest, abs(queries[query, axis]))
    unit = max(largest, 1e-290) / min(2**15 - 1, _LARGEST_SUM // (TOP_CODE * dim))
    offset = magnitude = lost = 0.0
    for axis in range(dim):
        value = queries[query, axis]
        rounded = np.rint(value / unit)
        out[query, axis] = np.int32(rounded)
        offset -= value * codes.low[axis]
        magnitude += abs(value) * (abs(codes.low[axis]) + TOP_CODE * codes.step)
        lost += abs(value - rounded * unit)
    terms[query, ERROR] = lost * TOP_CODE * codes.step + magnitude * SLACK
    terms[query, OFFSET], terms[query, UNIT] = offset, unit * codes.step
    terms[query, LENGTH] = math.sqrt(sum_of_products(queries, query, queries, query))


@inlined
def encode_query(
    metric: Metric, codes: Codes, queries: Floats, query: int, out: Array, terms: Floats, work: Floats
) -> None:
    """Fill `out[query]` (int16, zeroed) and `terms[query]`; `work` is (2, dim)."""
    if metric.code_score == PRODUCTS:
        _encode_direction(codes, queries, query, out, terms)
    else:
        # A query may lie outside the codes' range, as far as a 32-bit sum of squares allows.
        reach = min(int(math.sqrt(_LARGEST_SUM / queries.shape[1])), 2**14) - TOP_CODE
        terms[query, ERROR] = _round_row(metric, codes.low, codes.step, reach, queries, query, out, work)


@inlined
def code_score(metric: Metric, coded: Array, query: int, rows: Array, row: int) -> int:
    """An integer that bounds the distance from below. A score that is not here gives 0, which rules nothing out."""
    score = 0
    if metric.code_score == SQUARES:
        score = code_squares(coded, query, rows, row)
    elif metric.code_score == PRODUCTS:
        score = -code_products(coded, query, rows, row)
    elif metric.code_score == GAPS:
        score = code_gaps(coded, query, rows, row)
    elif metric.code_score == LARGEST_GAP:
        score = code_largest_gap(coded, query, rows, row)
    return int(score)


@inlined
def is_lossless(metric: Metric, terms: Floats, query: int) -> bool:
    """Whether the query's score with a row whose error is 0 is their true distance, squared and in steps.

    Whole-numbered data, such as pixels, is coded without loss, and its floats then need not be read.
    """
    return bool(metric.formula == EUCLIDEAN and terms[query, ERROR] == 0)


@inlined
def score_limit(metric: Metric, step: float, terms: Floats, query: int, bound: float) -> tuple[float, float]:
    """(a, b) such that a row within distance `bound` has a code distance of at most a + b * its error.

    That is the triangle inequality, or Cauchy-Schwarz for dot. Euclidean and cosine scores are that distance squared.
    """
    if metric.code_score == PRODUCTS:
        room = bound - terms[query, OFFSET] + terms[query, ERROR] + abs(bound) * SLACK
        return room / terms[query, UNIT], terms[query, LENGTH] * step / terms[query, UNIT]
    return geometric_reach(metric, bound) / step + terms[query, ERROR] + 1e-6, 1.0
