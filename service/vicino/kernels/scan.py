"""Exact search by looking at every allowed row."""

import numpy as np
from numba import types

from vicino.arrays import CACHE_LINE, Array, Floats, Ints
from vicino.kernels.codes import CODES, TERMS, Codes, code_score, encode_query, score_limit
from vicino.kernels.compiler import QUERIES, ROWS, VECTOR_TYPES, inlined, kernel
from vicino.kernels.distances import COSINE, EUCLIDEAN, MEASURE, Measure, distance
from vicino.kernels.machine import prefetch
from vicino.kernels.nearest import VACANT, offer, sort_heaps
from vicino.kernels.sums import QUERY_GROUP, code_squares_of_group

# Every query of a batch visits a tile of rows while that tile is in the first-level cache.
_TILE_BYTES = 24_576
_PREFETCH_ROWS = 12


@inlined
def _row_at(chosen: Ints, position: int) -> int:
    return int(chosen[position]) if len(chosen) else position


@inlined
def _score_tile(
    measure: Measure, coded: Array, query: int, rows: Array, chosen: Ints, start: int, scores: Array
) -> int:
    """Fill `scores` for this query, and for the next few when they can share the work. Returns how many were done."""
    count = min(scores.shape[1], (len(chosen) or len(rows)) - start)
    if measure.kind in (EUCLIDEAN, COSINE) and query + QUERY_GROUP <= len(coded):
        for at in range(count):
            group = code_squares_of_group(coded, query, rows, _row_at(chosen, start + at))
            scores[0, at], scores[1, at], scores[2, at], scores[3, at] = group[:4]
            scores[4, at], scores[5, at], scores[6, at], scores[7, at] = group[4:]
        return QUERY_GROUP
    for at in range(count):
        ahead = start + at + _PREFETCH_ROWS
        if ahead < len(chosen):
            for byte in range(0, rows.shape[1], CACHE_LINE):
                prefetch(rows, chosen[ahead], byte)
        scores[0, at] = code_score(measure, coded, query, rows, _row_at(chosen, start + at))
    return 1


@inlined
def _may_be_within(measure: Measure, score: int, base: float, slope: float, error: float) -> bool:
    limit = base + slope * error
    return not score > (limit * limit if measure.kind in (EUCLIDEAN, COSINE) else limit)


@inlined
def _lowest(scores: Array, member: int, count: int) -> int:
    lowest: int = scores[member, 0]
    for at in range(count):
        lowest = min(lowest, scores[member, at])
    return lowest


@kernel(*[(MEASURE, vectors, CODES, ROWS, QUERIES, types.int64) for vectors in VECTOR_TYPES])
def scan_codes(
    measure: Measure, vectors: Floats, codes: Codes, chosen: Ints, queries: Floats, k: int
) -> tuple[Ints, Floats]:
    """As `scan_floats`, but reads a row's floats only when its code cannot rule it out."""
    rows, distances = np.full((len(queries), k), VACANT), np.full((len(queries), k), np.inf)
    coded, terms = np.zeros((len(queries), codes.rows.shape[1]), np.int16), np.empty((len(queries), TERMS))
    work = np.empty((2, queries.shape[1]))
    for query in range(len(queries)):
        encode_query(measure, codes, queries, query, coded, terms, work)
    total, tile = len(chosen) or len(vectors), max(32, _TILE_BYTES // codes.rows.shape[1])
    scores, errors = np.empty((QUERY_GROUP, tile), np.int32), np.empty(tile, np.float32)
    for start in range(0, total, tile):
        count, worst_error = min(tile, total - start), np.float32(0)
        for at in range(count):
            errors[at] = codes.errors[_row_at(chosen, start + at)]
            worst_error = max(worst_error, errors[at])
        first = 0
        while first < len(queries):
            done = _score_tile(measure, coded, first, codes.rows, chosen, start, scores)
            for query in range(first, first + done):
                base, slope = score_limit(measure, codes.step, terms, query, distances[query, 0])
                if not _may_be_within(measure, _lowest(scores, query - first, count), base, slope, float(worst_error)):
                    continue
                for at in range(count):
                    if _may_be_within(measure, scores[query - first, at], base, slope, errors[at]):
                        row = _row_at(chosen, start + at)
                        offer(rows, distances, query, row, distance(measure, queries, query, vectors, row))
                        base, slope = score_limit(measure, codes.step, terms, query, distances[query, 0])
            first += done
    sort_heaps(rows, distances)
    return rows, distances


@kernel(*[(MEASURE, vectors, ROWS, QUERIES, types.int64) for vectors in VECTOR_TYPES])
def scan_floats(measure: Measure, vectors: Floats, chosen: Ints, queries: Floats, k: int) -> tuple[Ints, Floats]:
    """Each query's k nearest among the `chosen` rows, or among all when that is empty."""
    rows, distances = np.full((len(queries), k), VACANT), np.full((len(queries), k), np.inf)
    total, tile = len(chosen) or len(vectors), max(8, _TILE_BYTES // (vectors.shape[1] * vectors.itemsize))
    for start in range(0, total, tile):
        for query in range(len(queries)):
            for position in range(start, min(start + tile, total)):
                row = _row_at(chosen, position)
                offer(rows, distances, query, row, distance(measure, queries, query, vectors, row))
    sort_heaps(rows, distances)
    return rows, distances
