"""Exact search by looking at every allowed row.

A row's floats are read only if its code cannot rule it out. Under Euclidean metrics a *sieve* comes before that: it
compares many codes at once, or where there are `Bounds`, the much shorter codes of those.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import types

from vicino.arrays import CACHE_LINE, Array, Floats, Ints
from vicino.kernels.bounds import BOUNDS, Bounds, shorten
from vicino.kernels.distances import METRIC, distance
from vicino.kernels.jit import QUERIES, ROWS, VECTOR_TYPES, inlined, kernel
from vicino.kernels.machine import prefetch, prefetch_row, trailing_zeros
from vicino.kernels.panels import STEP, VECTOR_LANES, near_pairs, set_words
from vicino.kernels.simd import code_squares
from vicino.kernels.sq8 import CODES, TERMS, Codes, code_score, encode_query, is_lossless, score_limit
from vicino.kernels.topk import VACANT, offer, sort_heaps
from vicino.metrics import SQUARES, Metric

# Every query of a batch visits a tile of rows while that tile is in the first-level cache.
_TILE_BYTES, _FEWEST_TILE_ROWS, _MOST_TILE_ROWS = 16_384, 32, 256
_PREFETCH_ROWS = 24
# A panel takes as long however few of its lanes hold a query, so fewer queries than this are sieved one by one.
_FEWEST_IN_A_PANEL = 6
_HIGHEST_SCORE = 2**31 - 1


class _Scan(NamedTuple):
    """The queries, and what each has found. `reach[query]` is the `score_limit` of its worst find."""

    metric: Metric
    vectors: Floats
    codes: Codes
    queries: Floats
    coded: Array
    terms: Floats
    reach: Floats
    rows: Ints
    distances: Floats


class _Sieve(NamedTuple):
    """Codes at distance d have their `rows` and `queries` here within `stretch * d + errors[query]`."""

    rows: Array
    queries: Array
    stretch: float
    errors: Floats


@inlined
def _row_at(chosen: Ints, position: int) -> int:
    # Unsigned, which spares Numba's test for an index from the end.
    return int(np.int64(np.uint32(chosen[np.uint64(position)] if len(chosen) else position)))


@inlined
def _prefetch_ahead(rows: Array, chosen: Ints, position: int, count: int) -> None:
    for ahead in range(position + _PREFETCH_ROWS, min(position + _PREFETCH_ROWS + count, len(chosen))):
        for byte in range(0, rows.shape[1], CACHE_LINE):
            prefetch(rows, chosen[ahead], byte)


@inlined
def _consider(scan: _Scan, query: int, row: int) -> None:
    metric, codes = scan.metric, scan.codes
    limit = scan.reach[query, 0] + scan.reach[query, 1] * codes.errors[row]
    # Written so that NaN, which fails every comparison, rules nothing out.
    score = code_score(metric, scan.coded, query, codes.rows, row)
    if score > (limit**2 if metric.code_score == SQUARES else limit):
        return
    if is_lossless(metric, scan.terms, query) and codes.errors[row] == 0:
        true_distance = math.sqrt(score) * codes.step
    else:
        true_distance = distance(metric, scan.queries, query, scan.vectors, row)
    offer(scan.rows, scan.distances, query, row, true_distance)
    scan.reach[query, 0], scan.reach[query, 1] = score_limit(
        metric, codes.step, scan.terms, query, scan.distances[query, 0]
    )


@inlined
def _highest_passing(scan: _Scan, sieve: _Sieve, query: int, worst_error: float) -> int:
    """The highest score in the sieve of a row that may be among the nearest, if its code is no worse than this."""
    limit = (sieve.stretch * (scan.reach[query, 0] + worst_error) + sieve.errors[query]) ** 2
    return int(limit) if limit < _HIGHEST_SCORE else _HIGHEST_SCORE


@inlined
def _sieve_for_one(
    scan: _Scan, sieve: _Sieve, query: int, highest: int, chosen: Ints, tile: range, passed: Ints
) -> int:
    """List the tile's rows that pass, and return how many they are."""
    count, in_fours = 0, tile.stop - (tile.stop - tile.start) % 4
    for at in range(tile.start, in_fours, 4):
        four = (at, at + 1, at + 2, at + 3)
        if len(chosen):
            _prefetch_ahead(sieve.rows, chosen, at, 4)
            four = (_row_at(chosen, at), _row_at(chosen, at + 1), _row_at(chosen, at + 2), _row_at(chosen, at + 3))
        scores = code_squares(sieve.queries, query, sieve.rows, four)
        if min(scores[0], scores[1], scores[2], scores[3]) <= highest:
            for member in range(4):
                passed[count, 0], passed[count, 1] = query, four[member]
                count += scores[member] <= highest
    for at in range(in_fours, tile.stop):
        passed[count, 0], passed[count, 1] = query, _row_at(chosen, at)
        count += 1
    return count


@inlined
def _sieve_for_panel(
    words: Ints, panels: Ints, panel: int, limits: Ints, chosen: Ints, tile: range, passed: Ints
) -> int:
    """As `_sieve_for_one`, for a panel's queries together. `words` holds the tile."""
    count = 0
    for first in range(0, tile.stop - tile.start, STEP):
        pairs = near_pairs(words, first, panels, panel, limits)
        while pairs:
            pair = np.uint64(trailing_zeros(pairs))
            position = tile.start + first + int(np.int64(pair // np.uint64(VECTOR_LANES)))
            if position < tile.stop:
                passed[count, 0] = panel * VECTOR_LANES + np.int64(pair % np.uint64(VECTOR_LANES))
                passed[count, 1] = _row_at(chosen, position)
                count += 1
            pairs &= pairs - np.uint64(1)
    return count


@inlined
def _worst_error(error_bits: Ints, chosen: Ints, tile: range) -> float:
    # Errors are never negative, so their bits sort as they do, and a maximum of integers is vectorised.
    highest = np.int32(0)
    if len(chosen):
        for at in range(np.uint64(tile.start), np.uint64(tile.stop)):
            highest = max(highest, error_bits[np.uint32(chosen[at])])
    else:
        for at in range(np.uint64(tile.start), np.uint64(tile.stop)):
            highest = max(highest, error_bits[at])
    return float(np.int32(highest).view(np.float32))


@kernel(*[(METRIC, vectors, CODES, BOUNDS, ROWS, QUERIES, types.int64) for vectors in VECTOR_TYPES])
def scan_codes(
    metric: Metric, vectors: Floats, codes: Codes, bounds: Bounds, chosen: Ints, queries: Floats, k: int
) -> tuple[Ints, Floats]:
    """As `scan_floats`, but reads a row's floats only when its code cannot rule it out."""
    count, total, short = len(queries), len(chosen) or len(vectors), bounds.sketch.rows
    rows, distances = np.full((count, k), VACANT), np.full((count, k), np.inf)
    coded, terms = np.zeros((count, codes.rows.shape[1]), np.int16), np.empty((count, TERMS))
    scan = _Scan(metric, vectors, codes, queries, coded, terms, np.full((count, 2), np.inf), rows, distances)
    sieve = _Sieve(codes.rows, coded, 1.0, np.zeros(count))
    if len(short):
        sieve = _Sieve(short, np.empty((count, short.shape[1]), np.int16), bounds.stretch, sieve.errors)
    work = np.empty((2, queries.shape[1]))
    for query in range(count):
        encode_query(metric, codes, queries, query, coded, terms, work)
        if len(short):
            sieve.errors[query] = bounds.error + shorten(bounds.sketch, coded, query, sieve.queries)

    width, is_sieved = sieve.rows.shape[1] // 2 + 1, metric.code_score == SQUARES
    height = min(max(_TILE_BYTES // (4 * width) // STEP * STEP, _FEWEST_TILE_ROWS), _MOST_TILE_ROWS)
    panel_count = (count + VECTOR_LANES - _FEWEST_IN_A_PANEL) // VECTOR_LANES if is_sieved else 0
    in_panels = min(count, panel_count * VECTOR_LANES)
    words, panels = (
        np.zeros((height if panel_count else 0, width), np.int32),
        np.zeros((panel_count, width * VECTOR_LANES), np.int32),
    )
    # No score is negative, so nothing passes in a lane without a query.
    limits, passed = np.full((panel_count, VECTOR_LANES), -1, np.int32), np.empty((height * VECTOR_LANES, 2), np.int64)
    halves, error_bits = words.view(np.int16), codes.errors.view(np.int32)
    for query in range(in_panels):
        set_words(words, halves, 0, sieve.queries, query)
        for word in range(width):
            panels[query // VECTOR_LANES, word * VECTOR_LANES + query % VECTOR_LANES] = words[0, word]

    for start in range(0, total, height):
        tile = range(start, min(start + height, total))
        worst_error = _worst_error(error_bits, chosen, tile)
        for position in range(tile.start, tile.stop if panel_count else 0):
            _prefetch_ahead(sieve.rows, chosen, position, 1)
            set_words(words, halves, position - start, sieve.rows, _row_at(chosen, position))
        for query in range(in_panels):
            limits[query // VECTOR_LANES, query % VECTOR_LANES] = _highest_passing(scan, sieve, query, worst_error)
        # The panels come first, and then the queries that are in none.
        for turn in range(panel_count + count - in_panels):
            query = turn - panel_count + in_panels
            if turn < panel_count:
                found = _sieve_for_panel(words, panels, turn, limits, chosen, tile, passed)
            elif is_sieved:
                highest = _highest_passing(scan, sieve, query, worst_error)
                found = _sieve_for_one(scan, sieve, query, highest, chosen, tile, passed)
            else:
                found = tile.stop - start
                for at in range(found):
                    _prefetch_ahead(codes.rows, chosen, start + at, 1)
                    passed[at, 0], passed[at, 1] = query, _row_at(chosen, start + at)
            for at in range(found if len(short) else 0):
                prefetch_row(codes.rows, passed[at, 1])
            for at in range(found):
                _consider(scan, passed[at, 0], passed[at, 1])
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
