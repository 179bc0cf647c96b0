"""Exact search by looking at every allowed row."""

import math

import numpy as np
from numba import types

from vicino.arrays import CACHE_LINE, Array, Floats, Ints
from vicino.kernels.distances import METRIC, distance
from vicino.kernels.jit import QUERIES, ROWS, VECTOR_TYPES, inlined, kernel
from vicino.kernels.machine import prefetch
from vicino.kernels.simd import QUERY_GROUP, code_squares_of_group, code_squares_of_rows
from vicino.kernels.sq8 import CODES, TERMS, Codes, code_score, encode_query, score_limit
from vicino.kernels.topk import VACANT, offer, sort_heaps
from vicino.metrics import SQUARES, Metric

# Every query of a batch visits a tile of rows while that tile is in the first-level cache.
_TILE_BYTES = 24_576
_PREFETCH_ROWS = 24
# Most runs of this many rows hold none that is near enough, and one vectorised minimum shows that.
_RUN_ROWS = 64
_BEYOND_SCORES = 2**32


@inlined
def _row_at(chosen: Ints, position: int) -> int:
    # Unsigned, which spares Numba's test for an index from the end.
    return int(np.int64(np.uint32(chosen[np.uint64(position)] if len(chosen) else position)))


@inlined
def _four_rows(chosen: Ints, at: int) -> tuple[int, int, int, int]:
    return _row_at(chosen, at), _row_at(chosen, at + 1), _row_at(chosen, at + 2), _row_at(chosen, at + 3)


@inlined
def _prefetch_ahead(rows: Array, chosen: Ints, position: int, count: int) -> None:
    for ahead in range(position + _PREFETCH_ROWS, min(position + _PREFETCH_ROWS + count, len(chosen))):
        for byte in range(0, rows.shape[1], CACHE_LINE):
            prefetch(rows, chosen[ahead], byte)


@inlined
def _score_tile(metric: Metric, coded: Array, query: int, rows: Array, chosen: Ints, start: int, scores: Array) -> int:
    """Fill `scores` for this query, and for the next few when they can share the work. Returns how many were done."""
    count = min(scores.shape[1], (len(chosen) or len(rows)) - start)
    if metric.code_score == SQUARES and query + QUERY_GROUP <= len(coded):
        for at in range(count):
            group = code_squares_of_group(coded, query, rows, _row_at(chosen, start + at))
            scores[0, at], scores[1, at], scores[2, at], scores[3, at] = group[:4]
            scores[4, at], scores[5, at], scores[6, at], scores[7, at] = group[4:]
        return QUERY_GROUP
    in_fours = count & -4 if metric.code_score == SQUARES else 0
    for at in range(0, in_fours, 4):
        _prefetch_ahead(rows, chosen, start + at, 4)
        four = code_squares_of_rows(coded, query, rows, _four_rows(chosen, start + at))
        scores[0, at], scores[0, at + 1], scores[0, at + 2], scores[0, at + 3] = four
    for at in range(in_fours, count):
        _prefetch_ahead(rows, chosen, start + at, 1)
        scores[0, at] = code_score(metric, coded, query, rows, _row_at(chosen, start + at))
    return 1


@inlined
def _highest_score(metric: Metric, base: float, slope: float, error: float) -> int:
    """The highest code score that a row with this error can have, and still be among the nearest."""
    limit = base + slope * error
    if metric.code_score == SQUARES:
        limit *= limit
    # Written so that NaN, which fails every comparison, rules nothing out.
    return math.floor(max(limit, -_BEYOND_SCORES)) if limit < _BEYOND_SCORES else _BEYOND_SCORES


@inlined
def _lowest(scores: Array, member: int, start: int, stop: int) -> int:
    lowest: int = scores[member, start]
    for at in range(np.uint64(start), np.uint64(stop)):
        lowest = min(lowest, scores[member, at])
    return lowest


@inlined
def _highest(values: Ints, count: int) -> int:
    highest: int = values[0]
    for at in range(count):
        highest = max(highest, values[at])
    return highest


@kernel(*[(METRIC, vectors, CODES, ROWS, QUERIES, types.int64) for vectors in VECTOR_TYPES])
def scan_codes(
    metric: Metric, vectors: Floats, codes: Codes, chosen: Ints, queries: Floats, k: int
) -> tuple[Ints, Floats]:
    """As `scan_floats`, but reads a row's floats only when its code cannot rule it out."""
    rows, distances = np.full((len(queries), k), VACANT), np.full((len(queries), k), np.inf)
    coded, terms = np.zeros((len(queries), codes.rows.shape[1]), np.int16), np.empty((len(queries), TERMS))
    work = np.empty((2, queries.shape[1]))
    for query in range(len(queries)):
        encode_query(metric, codes, queries, query, coded, terms, work)
    total, tile = len(chosen) or len(vectors), max(32, _TILE_BYTES // codes.rows.shape[1])
    scores, errors = np.empty((QUERY_GROUP, tile), np.int32), np.empty(tile, np.float32)
    # Errors are never negative, so their bits sort as they do, and a maximum of integers is vectorised.
    error_bits = errors.view(np.int32)
    for start in range(0, total, tile):
        count = min(tile, total - start)
        for at in range(count):
            errors[at] = codes.errors[_row_at(chosen, start + at)]
        worst_error = float(np.int32(_highest(error_bits, count)).view(np.float32))
        first = 0
        while first < len(queries):
            done = _score_tile(metric, coded, first, codes.rows, chosen, start, scores)
            for query in range(first, first + done):
                member, (base, slope) = (
                    query - first,
                    score_limit(metric, codes.step, terms, query, distances[query, 0]),
                )
                highest = _highest_score(metric, base, slope, worst_error)
                for run in range(0, count, _RUN_ROWS):
                    if _lowest(scores, member, run, min(run + _RUN_ROWS, count)) > highest:
                        continue
                    for at in range(run, min(run + _RUN_ROWS, count)):
                        score = scores[member, at]
                        if score <= highest and score <= _highest_score(metric, base, slope, errors[at]):
                            row = _row_at(chosen, start + at)
                            offer(rows, distances, query, row, distance(metric, queries, query, vectors, row))
                            base, slope = score_limit(metric, codes.step, terms, query, distances[query, 0])
                            highest = _highest_score(metric, base, slope, worst_error)
            first += done
    sort_heaps(rows, distances)
    return rows, distances


@kernel(*[(METRIC, vectors, ROWS, QUERIES, types.int64) for vectors in VECTOR_TYPES])
def scan_floats(metric: Metric, vectors: Floats, chosen: Ints, queries: Floats, k: int) -> tuple[Ints, Floats]:
    """Each query's k nearest among the `chosen` rows, or among all when that is empty."""
    rows, distances = np.full((len(queries), k), VACANT), np.full((len(queries), k), np.inf)
    total, tile = len(chosen) or len(vectors), max(8, _TILE_BYTES // (vectors.shape[1] * vectors.itemsize))
    for start in range(0, total, tile):
        for query in range(len(queries)):
            for position in range(start, min(start + tile, total)):
                row = _row_at(chosen, position)
                offer(rows, distances, query, row, distance(metric, queries, query, vectors, row))
    sort_heaps(rows, distances)
    return rows, distances
