"""Exact search through an inverted index: add up what each row shares with the query, then rank the rows by it."""

import math
from typing import NamedTuple

import numpy as np
from numba import types

from vicino.arrays import Array, Floats, Ints
from vicino.kernels.bits import MASK, Mask, allows
from vicino.kernels.jit import ROWS, inlined, kernel, reads, writes
from vicino.kernels.topk import VACANT, offer, sort_heaps

# Under the first three, every row that shares no term with the query is at one and the same distance.
BM25, DOT, COSINE, EUCLIDEAN, MANHATTAN, JACCARD = range(6)
# A distance that is worked out as a difference has lost six of its sixteen digits at this share of the terms' size.
_CANCELLED = 1e-6
# Parallel vectors can differ by this much once scaled to unit length, and are still at distance 0.
_ROUNDING_OF_UNIT_VECTORS = 1e-30
_SLACK = 1e-12
# Most runs of this many rows hold none that is near enough, and one vectorised test shows that.
_RUN_ROWS = 64
# Visiting a row through the postings takes about as long as passing over this many in a run.
_ROWS_A_VISIT = 8


class Postings(NamedTuple):
    """Term `vocabulary[c]` stands in the `rows` from `starts[c]` up to `starts[c + 1]`, with those `weights`.

    Row r has the `columns` c from `bounds[r]` up to `bounds[r + 1]`. Its size is what the formula needs to know of
    the terms that a query lacks: the sum of their squares, sizes or counts.
    """

    vocabulary: Array
    starts: Ints
    rows: Ints
    weights: Floats
    bounds: Ints
    columns: Ints
    sizes: Floats


class Scoring(NamedTuple):
    """Under BM25, a count in a text of some length saturates at `least + per_length * length`."""

    formula: int
    least: float = 0.0
    per_length: float = 0.0
    sharing_only: bool = False
    """Whether rows that share no term with the query are left out."""


_TERMS, _OFFSETS, _NUMBERS = reads(types.uint64), reads(types.int64), reads(types.float64)
_POSTINGS = types.NamedTuple([_TERMS, _OFFSETS, ROWS, _NUMBERS, _OFFSETS, ROWS, _NUMBERS], Postings)
_SCORING = types.NamedTuple([types.int64, types.float64, types.float64, types.boolean], Scoring)


@inlined
def _place(ordered: Array, start: int, stop: int, wanted: int) -> int:
    """Where the wanted value stands between `start` and `stop`, or -1."""
    low, high = start, stop
    while low < high:
        middle = (low + high) >> 1
        if ordered[np.uint64(middle)] < wanted:
            low = middle + 1
        else:
            high = middle
    return low if low < stop and ordered[low] == wanted else -1


@inlined
def _add_term(scoring: Scoring, postings: Postings, column: int, weight: float, scores: Floats) -> None:
    # Unsigned positions spare Numba's test for an index from the end.
    run = range(np.uint64(postings.starts[column]), np.uint64(postings.starts[column + 1]))
    rows, weights = postings.rows, postings.weights
    if scoring.formula == BM25:
        for at in run:
            row, count = np.uint32(rows[at]), weights[at]
            scores[row] += weight * count / (count + scoring.least + scoring.per_length * postings.sizes[row])
    elif scoring.formula == MANHATTAN:
        for at in run:
            scores[np.uint32(rows[at])] += abs(weight) + abs(weights[at]) - abs(weight - weights[at])
    else:
        for at in run:
            scores[np.uint32(rows[at])] += weight * weights[at]


@inlined
def _gaps(postings: Postings, row: int, terms: Array, weights: Floats, squared: bool) -> float:
    """The sum of the gaps between a row and a query, or of their squares, term by term."""
    total, own, at, stop = 0.0, 0, postings.bounds[row], postings.bounds[row + 1]
    while own < len(terms) or at < stop:
        column = postings.columns[at] if at < stop else 0
        in_query = own < len(terms) and (at == stop or terms[own] <= postings.vocabulary[column])
        in_row = at < stop and (own == len(terms) or terms[own] >= postings.vocabulary[column])
        gap = weights[own] if in_query else 0.0
        if in_row:
            gap -= postings.weights[_place(postings.rows, postings.starts[column], postings.starts[column + 1], row)]
        total += gap * gap if squared else abs(gap)
        own, at = own + in_query, at + in_row
    return total


@inlined
def _distance(
    formula: int, postings: Postings, row: int, shared: float, terms: Array, weights: Floats, size: float
) -> float:
    if formula <= DOT:
        return 0.0 - shared
    both = 1.0 if formula == COSINE else size + postings.sizes[row]
    if formula == JACCARD:
        return (both - 2 * shared) / (both - shared) if both else 0.0
    rest = both - (2 * shared if formula == EUCLIDEAN else shared)
    if rest < _CANCELLED * both:
        rest = _gaps(postings, row, terms, weights, formula != MANHATTAN)
        if formula == COSINE:
            rest = rest / 2 if rest > _ROUNDING_OF_UNIT_VECTORS else 0.0
    return math.sqrt(rest) if formula == EUCLIDEAN else min(rest, 2.0) if formula == COSINE else rest


@inlined
def _least_score(formula: int, distance: float) -> float:
    """What a row must share with the query to come within this distance, under the first three formulas."""
    return 1 - distance - _SLACK if formula == COSINE else -distance


@inlined
def _any_reaches(scores: Floats, start: int, stop: int, least: float) -> bool:
    reached = False
    for row in range(np.uint64(start), np.uint64(stop)):
        reached |= scores[row] >= least
    return reached


@inlined
def _offer_strangers(scores: Floats, mask: Mask, distance: float, rows: Ints, distances: Floats, query: int) -> None:
    """Of the rows that share nothing and so all tie, only the first k can be among the nearest."""
    wanted = rows.shape[1]
    for row in range(len(scores)):
        if scores[row] == 0 and allows(mask, row):
            offer(rows, distances, query, row, distance)
            wanted -= 1
            if not wanted:
                return


@kernel((types.int64, _OFFSETS, _NUMBERS))
def prepared(formula: int, bounds: Ints, values: Floats) -> tuple[Floats, Floats]:
    """The weights and the sizes of sparse rows, as `Postings` has them. Only a value of 0 gets the weight 0."""
    weights, sizes = values.copy(), np.zeros(len(bounds) - 1)
    for row in range(len(sizes)):
        for at in range(bounds[row], bounds[row + 1]):
            if formula == JACCARD:
                weights[at] = values[at] != 0
            sizes[row] += weights[at] ** 2 if formula in (COSINE, EUCLIDEAN) else abs(weights[at])
        if formula == COSINE and sizes[row]:
            for at in range(bounds[row], bounds[row + 1]):
                weights[at] /= math.sqrt(sizes[row])
    return weights, sizes


@kernel((_SCORING, _POSTINGS, MASK, _OFFSETS, _TERMS, _NUMBERS, writes(types.float64), types.int64))
def search_postings(
    scoring: Scoring,
    postings: Postings,
    mask: Mask,
    bounds: Ints,
    all_terms: Array,
    all_values: Floats,
    scores: Floats,
    k: int,
) -> tuple[Ints, Floats]:
    """The queries are sparse rows.

    `scores` has a zero for each row of the index, and is left so. A row's score is summed in the order of the terms,
    so equal rows tie exactly wherever they are held.
    """
    count, formula = len(bounds) - 1, scoring.formula
    rows, distances = np.full((count, k), VACANT, np.int64), np.full((count, k), np.inf)
    columns, (all_weights, sizes) = np.empty(len(all_terms), np.int64), prepared(formula, bounds, all_values)
    for query in range(count):
        first, last, visits = bounds[query], bounds[query + 1], 0
        terms, weights = all_terms[first:last], all_weights[first:last]
        for at in range(first, last):
            column = columns[at] = _place(postings.vocabulary, 0, len(postings.vocabulary), all_terms[at])
            if column >= 0:
                _add_term(scoring, postings, column, all_weights[at], scores)
                visits += postings.starts[column + 1] - postings.starts[column]
        strangers_tie = formula <= COSINE
        if strangers_tie and not scoring.sharing_only:
            _offer_strangers(scores, mask, 1.0 if formula == COSINE else 0.0, rows, distances, query)
        skips_strangers = strangers_tie or scoring.sharing_only
        if skips_strangers and visits * _ROWS_A_VISIT < len(scores):
            for column in columns[first:last]:
                for at in range(postings.starts[column], postings.starts[column + 1] if column >= 0 else 0):
                    row = postings.rows[at]
                    shared, scores[row] = scores[row], 0.0
                    if shared != 0 and allows(mask, row):
                        found = _distance(formula, postings, row, shared, terms, weights, sizes[query])
                        offer(rows, distances, query, row, found)
            continue
        least = _least_score(formula, distances[query, 0]) if strangers_tie else -np.inf
        for start in range(0, len(scores), _RUN_ROWS):
            stop = min(start + _RUN_ROWS, len(scores))
            if _any_reaches(scores, start, stop, least):
                for row in range(start, stop):
                    shared = scores[np.uint64(row)]
                    if shared >= least and (shared != 0 or not skips_strangers) and allows(mask, row):
                        found = _distance(formula, postings, row, shared, terms, weights, sizes[query])
                        offer(rows, distances, query, row, found)
                        if strangers_tie:
                            least = _least_score(formula, distances[query, 0])
            for row in range(np.uint64(start), np.uint64(stop)):
                scores[row] = 0
    sort_heaps(rows, distances)
    return rows, distances


@kernel((_POSTINGS, MASK, _TERMS))
def count_rows_with(postings: Postings, mask: Mask, terms: Array) -> Ints:
    """How many of the allowed rows have each term."""
    counts = np.zeros(len(terms), np.int64)
    for at, term in enumerate(terms):
        column = _place(postings.vocabulary, 0, len(postings.vocabulary), term)
        if column >= 0 and len(mask.bit_of_row) == 0:
            counts[at] = postings.starts[column + 1] - postings.starts[column]
        elif column >= 0:
            for row in postings.rows[postings.starts[column] : postings.starts[column + 1]]:
                counts[at] += allows(mask, row)
    return counts


@kernel((types.int64, _OFFSETS, reads(types.uint16)), brief=True)
def bm25_weights(texts: int, having: Ints, counts: Array) -> Floats:
    """Of a query's terms, which so many of the texts have. This is Lucene's formula, which is never negative."""
    weights = np.empty(len(counts))
    for at in range(len(counts)):
        weights[at] = counts[at] * math.log1p((texts - having[at] + 0.5) / (having[at] + 0.5))
    return weights
