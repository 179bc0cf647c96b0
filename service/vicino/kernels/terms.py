"""Putting sparse rows in order. For one query, NumPy's many small steps would take longer than its search."""

import numpy as np
from numba import types

from vicino.arrays import Array, Floats, Ints
from vicino.kernels.jit import kernel, reads

_BOUNDS = reads(types.int64)


@kernel((_BOUNDS, reads(types.uint64)), brief=True)
def count_runs(lengths: Ints, terms: Array) -> tuple[Ints, Array, Array]:
    """Rows of these lengths, each of sorted terms, as the bounds, distinct terms and counts of sparse rows."""
    bounds, distinct = np.zeros(len(lengths) + 1, np.int64), np.empty(len(terms), np.uint64)
    counts, size, start = np.zeros(len(terms), np.uint16), 0, 0
    for row, length in enumerate(lengths):
        for at in range(start, start + length):
            size += at == start or terms[at] != terms[at - 1]
            distinct[size - 1] = terms[at]
            counts[size - 1] += 1
        bounds[row + 1], start = size, start + length
    return bounds, distinct[:size].copy(), counts[:size].copy()


@kernel((_BOUNDS, reads(types.int64), reads(types.float64), types.int64, types.int64, types.float64, types.float64))
def ordered_pairs(
    bounds: Ints, terms: Ints, values: Floats, most_pairs: int, last_term: int, least: float, most: float
) -> tuple[Ints, Array, Floats, int]:
    """The rows by rising term and without zeros, and -1; or else the position of the first pair that is at fault.

    A pair is at fault beyond the most that a row may have, with a term or a value's size out of range, or a term again.
    """
    kept_bounds, kept_terms, kept = np.zeros_like(bounds), np.empty(len(terms), np.uint64), np.empty(len(terms))
    size = 0
    for row in range(len(bounds) - 1):
        start, previous = bounds[row], -1
        for at in start + np.argsort(terms[start : bounds[row + 1]]):
            value = values[at]
            if (
                at - start >= most_pairs
                or not previous < terms[at] <= last_term
                or (value != 0 and not least <= abs(value) <= most)
            ):
                return kept_bounds, kept_terms, kept, at
            previous = kept_terms[size] = terms[at]
            kept[size] = value
            size += value != 0
        kept_bounds[row + 1] = size
    return kept_bounds, kept_terms[:size], kept[:size], -1
