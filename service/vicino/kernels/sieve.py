"""The first pass of a Euclidean scan: which rows of a tile have codes near enough to a query to deserve a second look.

A tile is a run of positions in `chosen`, or of rows where that is empty. What passes is listed as (query, row) pairs.
"""

from typing import NamedTuple

import numpy as np

from vicino.arrays import CACHE_LINE, Array, Floats, Ints
from vicino.kernels.jit import inlined
from vicino.kernels.machine import prefetch, trailing_zeros
from vicino.kernels.panels import STEP, VECTOR_LANES, near_pairs, set_words
from vicino.kernels.simd import code_squares

_PREFETCH_ROWS = 24
_HIGHEST_SCORE = 2**31 - 1


class Sieve(NamedTuple):
    """Codes at distance d have their `rows` and `queries` here within `stretch * d + errors[query]` of each other."""

    rows: Array
    queries: Array
    stretch: float
    errors: Floats


class Panels(NamedTuple):
    """Queries that are sieved VECTOR_LANES at a time. `words` holds the tile, and `halves` is `words` as int16."""

    queries: Ints
    highest: Ints
    words: Ints
    halves: Array


@inlined
def row_at(chosen: Ints, position: int) -> int:
    # Unsigned, which spares Numba's test for an index from the end.
    return int(np.int64(np.uint32(chosen[np.uint64(position)] if len(chosen) else position)))


@inlined
def prefetch_ahead(rows: Array, chosen: Ints, position: int, count: int) -> None:
    for ahead in range(position + _PREFETCH_ROWS, min(position + _PREFETCH_ROWS + count, len(chosen))):
        for byte in range(0, rows.shape[1], CACHE_LINE):
            prefetch(rows, chosen[ahead], byte)


@inlined
def highest_passing(sieve: Sieve, query: int, reach: float) -> int:
    """The highest score in the sieve of a row whose code is within `reach` of the query's."""
    limit = (sieve.stretch * reach + sieve.errors[query]) ** 2
    return int(limit) if limit < _HIGHEST_SCORE else _HIGHEST_SCORE


@inlined
def pass_all(rows: Array, query: int, chosen: Ints, tile: range, passed: Ints) -> int:
    for at, position in enumerate(tile):
        prefetch_ahead(rows, chosen, position, 1)
        passed[at, 0], passed[at, 1] = query, row_at(chosen, position)
    return tile.stop - tile.start


@inlined
def sieve_for_one(sieve: Sieve, query: int, highest: int, chosen: Ints, tile: range, passed: Ints) -> int:
    """Returns how many pairs passed."""
    count, in_fours = 0, tile.stop - (tile.stop - tile.start) % 4
    for at in range(tile.start, in_fours, 4):
        four = (at, at + 1, at + 2, at + 3)
        if len(chosen):
            prefetch_ahead(sieve.rows, chosen, at, 4)
            four = (row_at(chosen, at), row_at(chosen, at + 1), row_at(chosen, at + 2), row_at(chosen, at + 3))
        scores = code_squares(sieve.queries, query, sieve.rows, four)
        if min(scores[0], scores[1], scores[2], scores[3]) <= highest:
            for member in range(4):
                passed[count, 0], passed[count, 1] = query, four[member]
                count += scores[member] <= highest
    return count + pass_all(sieve.rows, query, chosen, range(in_fours, tile.stop), passed[count:])


@inlined
def set_queries(panels: Panels, sieve: Sieve, count: int) -> None:
    for query in range(count):
        set_words(panels.words, panels.halves, 0, sieve.queries, query)
        for word in range(panels.words.shape[1]):
            panels.queries[query // VECTOR_LANES, word * VECTOR_LANES + query % VECTOR_LANES] = panels.words[0, word]


@inlined
def set_tile(panels: Panels, sieve: Sieve, chosen: Ints, tile: range) -> None:
    for at, position in enumerate(tile):
        prefetch_ahead(sieve.rows, chosen, position, 1)
        set_words(panels.words, panels.halves, at, sieve.rows, row_at(chosen, position))


@inlined
def sieve_for_panel(panels: Panels, panel: int, chosen: Ints, tile: range, passed: Ints) -> int:
    """As `sieve_for_one`, for a panel's queries together."""
    count = 0
    for first in range(0, tile.stop - tile.start, STEP):
        pairs = near_pairs(panels.words, first, panels.queries, panel, panels.highest)
        while pairs:
            step, lane = divmod(trailing_zeros(pairs), VECTOR_LANES)
            if tile.start + first + step < tile.stop:
                passed[count, 0] = panel * VECTOR_LANES + lane
                passed[count, 1] = row_at(chosen, tile.start + first + step)
                count += 1
            pairs &= pairs - np.uint64(1)
    return count
