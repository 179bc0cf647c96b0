"""Exact search by looking at every allowed row.

A row's floats are read only if its code cannot rule it out. Under Euclidean metrics a *sieve* comes before that: it
compares many codes at once, or where there are `Bounds`, the much shorter codes of those.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import types

from vicino.arrays import Array, Floats, Ints
from vicino.kernels.bounds import BOUNDS, Bounds, shorten
from vicino.kernels.distances import METRIC, distance
from vicino.kernels.jit import QUERIES, ROWS, VECTOR_TYPES, inlined, kernel
from vicino.kernels.machine import prefetch_row
from vicino.kernels.panels import STEP, VECTOR_LANES
from vicino.kernels.sieve import (
    Panels,
    Sieve,
    highest_passing,
    pass_all,
    row_at,
    set_queries,
    set_tile,
    sieve_for_one,
    sieve_for_panel,
)
from vicino.kernels.sq8 import CODES, TERMS, Codes, code_score, encode_query, is_lossless, score_limit
from vicino.kernels.topk import VACANT, offer, sort_heaps
from vicino.metrics import SQUARES, Metric

# Every query of a batch visits a tile of rows while that tile is in the cache. A query's reach narrows only between
# two tiles, so a larger one lets more rows through the sieve.
_TILE_ROWS, _FLOAT_TILE_BYTES = 32 * STEP, 24_576
# A panel takes as long however few of its lanes hold a query, so fewer queries than this are sieved one by one.
_FEWEST_IN_A_PANEL = 6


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


@inlined
def _scan_tile(
    scan: _Scan, sieve: Sieve, panels: Panels, chosen: Ints, tile: range, worst_error: float, passed: Ints
) -> int:
    """Returns how many pairs of a query and a row got through the sieve."""
    codes, count, panel_count, total = scan.codes, len(scan.queries), len(panels.queries), 0
    in_panels, is_sieved = min(count, panel_count * VECTOR_LANES), scan.metric.code_score == SQUARES
    by_bounds = sieve.rows.shape[1] < codes.rows.shape[1]
    # The sieve adds one allowance for all the tile's errors to a query's reach. An outlier's code was clipped, and its
    # error would let the whole tile through, so a row that is off by more than rounding bypasses the sieve.
    allowance = min(worst_error, math.sqrt(len(codes.low)) / 2) if is_sieved else worst_error
    for position in range(tile.start, tile.stop if worst_error > allowance else 0):
        if codes.errors[row_at(chosen, position)] > allowance:
            for query in range(count):
                _consider(scan, query, row_at(chosen, position))
    if panel_count:
        set_tile(panels, sieve, chosen, tile)
    for query in range(in_panels):
        limit = highest_passing(sieve, query, scan.reach[query, 0] + allowance)
        panels.highest[query // VECTOR_LANES, query % VECTOR_LANES] = limit
    # The panels come first, and then the queries that are in none.
    for turn in range(panel_count + count - in_panels):
        query = turn - panel_count + in_panels
        if turn < panel_count:
            found = sieve_for_panel(panels, turn, chosen, tile, passed)
        elif is_sieved:
            limit = highest_passing(sieve, query, scan.reach[query, 0] + allowance)
            found = sieve_for_one(sieve, query, limit, chosen, tile, passed)
        else:
            found = pass_all(sieve.rows, query, chosen, tile, passed)
        for at in range(found if by_bounds else 0):
            prefetch_row(codes.rows, passed[at, 1])
        for at in range(found):
            if not codes.errors[passed[at, 1]] > allowance:
                _consider(scan, passed[at, 0], passed[at, 1])
        total += found
    return total


@kernel(*[(METRIC, vectors, CODES, BOUNDS, ROWS, QUERIES, types.int64) for vectors in VECTOR_TYPES])
def scan_codes(
    metric: Metric, vectors: Floats, codes: Codes, bounds: Bounds, chosen: Ints, queries: Floats, k: int
) -> tuple[Ints, Floats]:
    """As `scan_floats`, but reads a row's floats only when its code cannot rule it out."""
    count, total, short = len(queries), len(chosen) or len(vectors), bounds.sketch.rows
    rows, distances = np.full((count, k), VACANT), np.full((count, k), np.inf)
    coded, terms = np.zeros((count, codes.rows.shape[1]), np.int16), np.empty((count, TERMS))
    scan = _Scan(metric, vectors, codes, queries, coded, terms, np.full((count, 2), np.inf), rows, distances)
    by_bounds = Sieve(short, np.empty((count, short.shape[1]), np.int16), bounds.stretch, np.empty(count))
    work = np.empty((2, queries.shape[1]))
    for query in range(count):
        encode_query(metric, codes, queries, query, coded, terms, work)
        by_bounds.errors[query] = bounds.error + shorten(bounds.sketch, coded, query, by_bounds.queries)

    panel_count = (count + VECTOR_LANES - _FEWEST_IN_A_PANEL) // VECTOR_LANES if metric.code_score == SQUARES else 0
    passed, error_bits = np.empty((_TILE_ROWS * VECTOR_LANES, 2), np.int64), codes.errors.view(np.int32)
    start, sieve, looks_left = 0, by_bounds, bounds.most_passing * count * total
    while start < total:
        # Bounds that let too many rows through cost more than they save, and the codes themselves take over.
        # Where there are no bounds, `most_passing` is 0, so that happens at once.
        if looks_left <= 0:
            sieve, looks_left = Sieve(codes.rows, coded, 1.0, np.zeros(count)), np.inf
        width = sieve.rows.shape[1] // 2 + 1
        words = np.zeros((_TILE_ROWS if panel_count else 0, width), np.int32)
        # No score is negative, so nothing passes in a lane without a query.
        highest = np.full((panel_count, VECTOR_LANES), -1, np.int32)
        panels = Panels(np.zeros((panel_count, width * VECTOR_LANES), np.int32), highest, words, words.view(np.int16))
        set_queries(panels, sieve, min(count, panel_count * VECTOR_LANES))
        while start < total and looks_left > 0:
            tile = range(start, min(start + _TILE_ROWS, total))
            looks_left -= _scan_tile(scan, sieve, panels, chosen, tile, _worst_error(error_bits, chosen, tile), passed)
            start = tile.stop
    sort_heaps(rows, distances)
    return rows, distances


@kernel(*[(METRIC, vectors, ROWS, QUERIES, types.int64) for vectors in VECTOR_TYPES])
def scan_floats(metric: Metric, vectors: Floats, chosen: Ints, queries: Floats, k: int) -> tuple[Ints, Floats]:
    """Each query's k nearest among the `chosen` rows, or among all when that is empty."""
    rows, distances = np.full((len(queries), k), VACANT), np.full((len(queries), k), np.inf)
    total, tile = len(chosen) or len(vectors), max(8, _FLOAT_TILE_BYTES // (vectors.shape[1] * vectors.itemsize))
    for start in range(0, total, tile):
        for query in range(len(queries)):
            for position in range(start, min(start + tile, total)):
                row = row_at(chosen, position)
                offer(rows, distances, query, row, distance(metric, queries, query, vectors, row))
    sort_heaps(rows, distances)
    return rows, distances
